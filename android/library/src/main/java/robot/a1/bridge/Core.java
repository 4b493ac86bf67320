package robot.a1.bridge;

import java.io.File;

/** One run of the Rust core. It uses no Android class, so a plain JVM can run it too. */
final class Core {
    /** Called on a thread of this run, in order. */
    interface Observer {
        void onEvent(String event);

        void onChange(Summary summary);

        /** While no workflow runs: the core next needs the processor after this long. */
        void onDeadline(long inMs);

        /** A turn's outcome as JSON, or with ticket 0 what the cloud says first. */
        void onSpeech(long ticket, String outcome);

        /** The core ended without having been asked to. */
        void onFailure(String reason);
    }

    private static final int STOP_DEADLINE_MS = 3_000;
    // dumpsys gives a service five seconds.
    private static final int STATUS_DEADLINE_MS = 3_000;
    private static final int RECEIPT_DEADLINE_MS = 10_000;
    private static final int PROBE_DEADLINE_MS = 900_000;

    private final long handle;

    /** Starts the core, or throws an {@link IllegalStateException} that says why not. */
    Core(File settings, File stateRoot, String bootId, final Observer observer) {
        handle = Native.start(settings.getPath(), stateRoot.getPath(), bootId);
        new Thread("a1-notices") {
            @Override
            public void run() {
                try {
                    relayNotices(observer);
                } catch (IllegalStateException e) {
                    observer.onFailure(e.getMessage());
                }
            }
        }.start();
    }

    /** Checks settings and the files that they name, as a start would. */
    static AgentSettings verify(File settings) {
        return new AgentSettings(Native.verify(settings.getPath()));
    }

    /** The paths of the saved recordings. A core that is given saves a new one first. */
    static String[] recordings(Core running, File settings, File stateRoot) {
        long handle = running == null ? 0 : running.handle;
        return Native.recordings(handle, settings.getPath(), stateRoot.getPath(), RECEIPT_DEADLINE_MS);
    }

    /** Returns whether the core ended within its deadline. */
    boolean stop() {
        return Native.stop(handle, STOP_DEADLINE_MS);
    }

    void networkChanged() {
        Native.networkChanged(handle);
    }

    String status() {
        return Native.status(handle, STATUS_DEADLINE_MS);
    }

    /**
     * Returns the report, or throws it if a check has failed.
     *
     * @param trial null for reads only, or else the rooms of an active probe as JSON
     */
    String probe(String trial) {
        return Native.probe(handle, trial, PROBE_DEADLINE_MS);
    }

    String handOver(String message) {
        return Native.handOver(handle, message, RECEIPT_DEADLINE_MS);
    }

    /** Returns at once, with false if the core has ended. The outcome comes to the observer. */
    boolean turn(long ticket, String utterance) {
        return Native.turn(handle, ticket, utterance);
    }

    void listen(boolean listens) {
        Native.listen(handle, listens);
    }

    String voiceContext() {
        return Native.voiceContext(handle, STATUS_DEADLINE_MS);
    }

    void deviceUnavailable(String reason) {
        Native.deviceUnavailable(handle, reason);
    }

    DeviceSession connect() {
        return new DeviceSession(Native.connect(handle));
    }

    private void relayNotices(Observer observer) {
        for (String[] notice = Native.nextNotice(handle); notice != null; notice = Native.nextNotice(handle)) {
            switch (notice[0]) {
                case "event":
                    observer.onEvent(notice[1]);
                    break;
                case "summary":
                    observer.onChange(new Summary(Boolean.parseBoolean(notice[1]), Boolean.parseBoolean(notice[2]),
                            Boolean.parseBoolean(notice[3]), Integer.parseInt(notice[4])));
                    break;
                case "speech":
                    observer.onSpeech(Long.parseLong(notice[1]), notice[2]);
                    break;
                case "deadline":
                    observer.onDeadline(Long.parseLong(notice[1]));
                    break;
                default:
                    observer.onFailure(notice[1]);
            }
        }
    }
}
