package robot.a1.bridge;

import android.os.Binder;
import android.os.IBinder;
import android.os.RemoteException;
import android.util.Log;
import robot.a1.deviceagent.ITaskListener;
import robot.a1.deviceagent.ITaskManager;

/**
 * The only class that knows DeviceAgent's AIDL. That interface is an assumption: to fit the real
 * one, replace the .aidl files and translate here.
 */
final class AidlTaskManager implements DeviceSession.Port {
    private static final String UNSUPPORTED = "{\"error\":{\"reason_code\":\"UNSUPPORTED\"}}";

    private final ITaskManager agent;
    private final int agentUid;
    private volatile DeviceSession session;

    private final ITaskListener listener = new ITaskListener.Stub() {
        @Override
        public void onTaskEvent(String event) {
            if (accepts(event)) {
                session.event(event);
            }
        }

        @Override
        public void onContext(String context) {
            if (accepts(context)) {
                session.context(context);
            }
        }
    };

    AidlTaskManager(IBinder binder, int agentUid) {
        this.agent = ITaskManager.Stub.asInterface(binder);
        this.agentUid = agentUid;
    }

    /** Blocks for as long as DeviceAgent takes. A service that lacks the method answers false. */
    boolean register() throws RemoteException {
        return agent.registerListener(listener);
    }

    /** Earlier callbacks are dropped: the core begins a session by reading the tasks and the context. */
    void deliverTo(DeviceSession target) {
        session = target;
    }

    /** Does not block. */
    void unregister() {
        try {
            agent.unregisterListener(listener);
        } catch (RemoteException | RuntimeException e) {
            Log.d(Logs.TAG, "DeviceAgent has gone, and the listener with it");
        }
    }

    @Override
    public String call(String name, String args) {
        try {
            return transact(name, args);
        } catch (RemoteException | RuntimeException e) {
            // Even after TransactionTooLargeException the call may have run, and DeadObjectException
            // may only mean a full buffer. The peer's message could quote a room or speech.
            Log.w(Logs.TAG, name + " threw " + e.getClass().getName());
            return null;
        }
    }

    private String transact(String name, String args) throws RemoteException {
        switch (name) {
            case "submitTask":
                return agent.submitTask(args);
            case "scheduleTask":
                return agent.scheduleTask(args);
            case "submitWorkflow":
                return agent.submitWorkflow(args);
            case "scheduleWorkflow":
                return agent.scheduleWorkflow(args);
            case "cancelTask":
                return agent.cancelTask(args);
            case "cancelWorkflow":
                return agent.cancelWorkflow(args);
            case "getTaskStatus":
                return agent.getTaskStatus(args);
            case "listTasks":
                return agent.listTasks(args);
            case "getQueueStatus":
                return agent.getQueueStatus(args);
            case "getPlanningContext":
                return agent.getPlanningContext(args);
            case "getInfo":
                // It is optional, and Binder answers a method that the peer lacks with null.
                String info = agent.getInfo(args);
                return info == null ? UNSUPPORTED : info;
            default:
                return UNSUPPORTED;
        }
    }

    private boolean accepts(String json) {
        int caller = Binder.getCallingUid();
        if (caller != agentUid) {
            Log.w(Logs.TAG, "Ignored a callback from UID " + caller + ", which is not DeviceAgent's");
            return false;
        }
        return json != null && session != null;
    }
}
