package robot.a1.bridge;

import android.os.IBinder;

/**
 * Carries the bridge's calls to one instance of DeviceAgent, and its events back. Write one if DeviceAgent
 * has another AIDL, or is in this process.
 *
 * <p>It only moves JSON. Names, shapes and values belong in the site catalog's dialect. No method is called
 * on the main thread, and each may block.
 */
public interface TaskManagerAdapter {
    /** Makes the adapter for a service that the bridge has checked and bound. It must not block. */
    interface Factory {
        TaskManagerAdapter create(IBinder service);
    }

    /**
     * Takes what DeviceAgent sends unasked, each as one JSON object. Call it on the Binder thread that
     * brought the message, since that is how the bridge checks the sender.
     */
    interface Callbacks {
        void onTaskEvent(String event);

        /** Optional: the planning context, after a change. */
        void onContext(String context);
    }

    /**
     * Has DeviceAgent's events sent to {@code callbacks}. It comes before any call, and again with the same
     * callbacks whenever events seem lost.
     *
     * @return false if DeviceAgent refused
     */
    boolean register(Callbacks callbacks) throws Exception;

    /** The bridge is done with this connection. The robot's tasks must go on. */
    void unregister() throws Exception;

    /**
     * Makes one call. Up to eight run at once, and a cancel or a stop must never wait for another.
     *
     * @param name such as {@code submitTask}, or what the dialect calls it
     * @param args one JSON object
     * @return DeviceAgent's answer as JSON. Null, like an exception, means that the call may have run.
     */
    String call(String name, String args) throws Exception;
}
