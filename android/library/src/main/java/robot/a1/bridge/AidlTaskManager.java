package robot.a1.bridge;

import android.os.Binder;
import android.os.IBinder;
import android.os.Parcel;
import android.os.RemoteException;
import java.util.Arrays;
import java.util.List;

/**
 * The adapter for the AIDL in android/aidl. It writes the transactions itself, since generated classes would
 * clash with those of a host app that compiles the same files.
 */
final class AidlTaskManager implements TaskManagerAdapter {
    static final Factory FACTORY = new Factory() {
        @Override
        public TaskManagerAdapter create(IBinder service) {
            return new AidlTaskManager(service);
        }
    };

    private static final String MANAGER = "robot.a1.deviceagent.ITaskManager";
    private static final String LISTENER = "robot.a1.deviceagent.ITaskListener";
    /** In the order of their numbers. */
    private static final List<String> METHODS = Arrays.asList("registerListener", "unregisterListener",
            "submitTask", "scheduleTask", "submitWorkflow", "scheduleWorkflow", "cancelTask", "cancelWorkflow",
            "getTaskStatus", "listTasks", "getQueueStatus", "getPlanningContext", "getInfo");
    private static final int ON_TASK_EVENT = IBinder.FIRST_CALL_TRANSACTION;
    private static final int ON_CONTEXT = IBinder.FIRST_CALL_TRANSACTION + 1;
    private static final String UNSUPPORTED = "{\"error\":{\"reason_code\":\"UNSUPPORTED\"}}";

    private final IBinder service;
    private volatile Callbacks callbacks;

    private final Binder listener = new Binder() {
        @Override
        protected boolean onTransact(int code, Parcel data, Parcel reply, int flags) throws RemoteException {
            if (code != ON_TASK_EVENT && code != ON_CONTEXT) {
                return super.onTransact(code, data, reply, flags);
            }
            data.enforceInterface(LISTENER);
            if (code == ON_TASK_EVENT) {
                callbacks.onTaskEvent(data.readString());
            } else {
                callbacks.onContext(data.readString());
            }
            return true;
        }
    };

    private AidlTaskManager(IBinder service) {
        this.service = service;
        listener.attachInterface(null, LISTENER);
    }

    /** A service that lacks the method answers false. */
    @Override
    public boolean register(Callbacks target) throws RemoteException {
        callbacks = target;
        Parcel reply = transact("registerListener", null);
        try {
            reply.readException();
            return reply.readInt() != 0;
        } finally {
            reply.recycle();
        }
    }

    /** It waits, though the AIDL says oneway, so that it cannot arrive after the next registration. */
    @Override
    public void unregister() throws RemoteException {
        transact("unregisterListener", null).recycle();
    }

    @Override
    public String call(String name, String args) throws RemoteException {
        if (METHODS.indexOf(name) < METHODS.indexOf("submitTask")) {
            return UNSUPPORTED;
        }
        Parcel reply = transact(name, args);
        try {
            reply.readException();
            String answer = reply.readString();
            // It is optional, and Binder answers a method that the peer lacks with null.
            return answer == null && name.equals("getInfo") ? UNSUPPORTED : answer;
        } finally {
            reply.recycle();
        }
    }

    /** Without {@code args}, the argument is the listener. The caller recycles the reply. */
    private Parcel transact(String method, String args) throws RemoteException {
        Parcel data = Parcel.obtain();
        Parcel reply = Parcel.obtain();
        try {
            data.writeInterfaceToken(MANAGER);
            if (args == null) {
                data.writeStrongBinder(listener);
            } else {
                data.writeString(args);
            }
            service.transact(IBinder.FIRST_CALL_TRANSACTION + METHODS.indexOf(method), data, reply, 0);
            return reply;
        } finally {
            data.recycle();
        }
    }
}
