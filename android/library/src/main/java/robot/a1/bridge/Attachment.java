package robot.a1.bridge;

import android.os.Binder;
import android.os.Process;
import android.util.Log;

/** One adapter's time with the core: registered, then served, then unregistered. */
final class Attachment implements TaskManagerAdapter.Callbacks, DeviceSession.Port {
    /** Told on the attachment's own thread. */
    interface Outcome {
        /** {@code refusal} is null if DeviceAgent has accepted the listener. */
        void onRegistered(String refusal);
    }

    /** A DeviceAgent that hangs in an unregistration must not keep its successor away. */
    private static final long UNREGISTER_DEADLINE_MS = 2_000;
    /** How late a oneway unregistration may arrive. */
    private static final long LATE_UNREGISTER_MS = 1_000;
    private static final String DONE = "{\"ok\":{}}";

    /** The last attachment that was closed, until the next one registers. */
    private static volatile Thread predecessor;

    private final TaskManagerAdapter adapter;
    private final int agentUid;
    private final Object lock = new Object();
    private boolean closed;
    private Thread thread;
    private volatile DeviceSession session;

    Attachment(TaskManagerAdapter adapter, int agentUid) {
        this.adapter = adapter;
        this.agentUid = agentUid;
    }

    void open(final Outcome outcome) {
        final Thread earlier = predecessor;
        predecessor = null;
        thread = new Thread("a1-register") {
            @Override
            public void run() {
                try {
                    live(earlier, outcome);
                } catch (InterruptedException e) {
                    Thread.currentThread().interrupt();
                }
            }
        };
        thread.setDaemon(true);
        thread.start();
    }

    /** Earlier callbacks are dropped: the core begins a session by reading the tasks and the context. */
    void serve(Core core) {
        session = core.connect();
        session.serve(this);
    }

    /** Does not wait for DeviceAgent. */
    void close() {
        if (session != null) {
            session.close();
        }
        synchronized (lock) {
            closed = true;
            lock.notifyAll();
        }
        predecessor = thread;
    }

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

    @Override
    public String call(String name, String args) {
        if (name.equals("registerListener")) {
            return register() == null ? DONE : null;
        }
        try {
            return adapter.call(name, args);
        } catch (Exception | LinkageError e) {
            // Even after TransactionTooLargeException the call may have run, and DeadObjectException
            // may only mean a full buffer. The peer's message could quote a room or speech.
            Log.w(Logs.TAG, name + " threw " + e.getClass().getName());
            return null;
        }
    }

    /** One thread does all of it, so that a registration that was slow is still undone. */
    private void live(Thread earlier, Outcome outcome) throws InterruptedException {
        if (earlier != null) {
            earlier.join(UNREGISTER_DEADLINE_MS);
        }
        outcome.onRegistered(register());
        // The adapter's unregistration may be oneway, and so still on its way.
        if (earlier != null && !awaitClose(LATE_UNREGISTER_MS)) {
            register();
        }
        while (!awaitClose(0)) {
            continue;
        }
        try {
            adapter.unregister();
        } catch (Exception | LinkageError e) {
            Log.d(Logs.TAG, "DeviceAgent has gone, and the listener with it");
        }
    }

    /** 0 is no time limit. */
    private boolean awaitClose(long ms) throws InterruptedException {
        synchronized (lock) {
            if (!closed) {
                lock.wait(ms);
            }
            return closed;
        }
    }

    /** Null, or why it did not work. */
    private String register() {
        try {
            return adapter.register(this) ? null : "DeviceAgent did not accept the listener; is its AIDL the bridge's?";
        } catch (Exception | LinkageError e) {
            return "registering with DeviceAgent threw " + e;
        }
    }

    /** Outside a Binder transaction, the caller is this process. */
    private boolean accepts(String json) {
        int caller = Binder.getCallingUid();
        if (caller != agentUid && caller != Process.myUid()) {
            Log.w(Logs.TAG, "Ignored a callback from UID " + caller + ", which is not DeviceAgent's");
            return false;
        }
        return json != null && session != null;
    }
}
