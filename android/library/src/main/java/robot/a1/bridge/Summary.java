package robot.a1.bridge;

/** The bridge's state in brief. It holds no token, room name or spoken text. */
public final class Summary {
    /** Whether the core runs, and if not, why. */
    public enum State {
        STOPPED,
        /** Started, but adb has not supplied settings yet. */
        UNPROVISIONED,
        /** The core could not start or has ended, and will be started again. */
        FAILED,
        RUNNING
    }

    public final State state;
    /** The cause of {@link State#FAILED}; otherwise empty. */
    public final String problem;
    public final boolean cloudConnected;
    public final boolean deviceConnected;
    /** A workflow runs, or its last events are not yet stored and sent. */
    public final boolean busy;
    /** How many workflows are unfinished. */
    public final int workflows;

    Summary(boolean cloudConnected, boolean deviceConnected, boolean busy, int workflows) {
        this.state = State.RUNNING;
        this.problem = "";
        this.cloudConnected = cloudConnected;
        this.deviceConnected = deviceConnected;
        this.busy = busy;
        this.workflows = workflows;
    }

    Summary(State state, String problem) {
        this.state = state;
        this.problem = problem;
        this.cloudConnected = false;
        this.deviceConnected = false;
        this.busy = false;
        this.workflows = 0;
    }
}
