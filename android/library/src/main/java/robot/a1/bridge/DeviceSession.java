package robot.a1.bridge;

import java.util.logging.Logger;

/**
 * The core's connection to one instance of DeviceAgent.
 *
 * <p>A Binder call cannot time out, so calls run on this session's own threads. They and their queue
 * end with the session: a call made for a dead DeviceAgent never reaches its successor, which may
 * have given the same task id to something else.
 */
final class DeviceSession {
    /** Makes one blocking call. */
    interface Port {
        /** Returns DeviceAgent's answer, or null if it is unknown whether the call ran. */
        String call(String name, String args);
    }

    private final long handle;

    DeviceSession(long handle) {
        this.handle = handle;
    }

    /** Starts passing the core's calls to {@code port}. */
    void serve(final Port port) {
        for (int i = Native.callThreads(); i > 0; i--) {
            Thread worker = new Thread("a1-call-" + i) {
                @Override
                public void run() {
                    work(port);
                }
            };
            worker.setDaemon(true);
            worker.start();
        }
    }

    void event(String event) {
        Native.event(handle, event);
    }

    void context(String context) {
        Native.context(handle, context);
    }

    /** Drops the calls that have not begun. A thread inside a call ends when that returns. */
    void close() {
        Native.disconnect(handle);
    }

    private void work(Port port) {
        while (true) {
            try {
                String[] call = Native.nextCall(handle);
                if (call == null) {
                    return;
                }
                Native.reply(handle, Long.parseLong(call[0]), port.call(call[1], call[2]));
            } catch (IllegalStateException e) {
                // An uncaught exception would end the process, and Android may wait 30 minutes to restart it.
                Logger.getLogger(Logs.TAG).severe("A call was lost: " + e.getMessage());
            }
        }
    }
}
