package robot.a1.bridge;

/** What the Java side's log lines share. */
final class Logs {
    /** The Rust core logs under the same tag. */
    static final String TAG = "A1Bridge";

    private Logs() {
    }
}
