package robot.a1.bridge;

/**
 * The exports of the Rust library, which jni-glue/src/lib.rs describes.
 *
 * <p>Calls go one way, from Java to Rust: Java's own threads wait in the {@code next} methods for
 * work. Handles are table keys, not pointers, so a stale one is harmless. A Rust error or panic
 * arrives as an {@link IllegalStateException}.
 */
final class Native {
    static {
        System.loadLibrary("a1_bridge_jni");
    }

    private Native() {
    }

    static native String[] verify(String settingsFile);

    static native long start(String settingsFile, String stateRoot, String bootId);

    static native boolean stop(long core, int deadlineMs);

    static native String[] nextNotice(long core);

    static native void networkChanged(long core);

    static native String status(long core, int deadlineMs);

    static native String probe(long core, String trial, int deadlineMs);

    static native String[] recordings(long core, String settingsFile, String stateRoot, int deadlineMs);

    static native String handOver(long core, String message, int deadlineMs);

    static native boolean turn(long core, long ticket, String utterance);

    static native void listen(long core, boolean listens);

    static native String voiceContext(long core, int deadlineMs);

    static native void deviceUnavailable(long core, String reason);

    static native long connect(long core);

    static native void disconnect(long session);

    static native int callThreads();

    static native String[] nextCall(long session);

    static native void reply(long session, long callId, String answer);

    static native void event(long session, String event);

    static native void context(long session, String context);
}
