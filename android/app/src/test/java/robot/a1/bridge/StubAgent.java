package robot.a1.bridge;

import android.os.Binder;
import android.os.DeadObjectException;
import android.os.IBinder;
import android.os.Parcel;
import android.os.RemoteException;
import java.io.IOException;
import java.lang.reflect.Proxy;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.BiConsumer;
import java.util.function.BinaryOperator;
import java.util.function.UnaryOperator;
import org.json.JSONException;
import org.json.JSONObject;
import robot.a1.deviceagent.ITaskListener;
import robot.a1.deviceagent.ITaskManager;

/** One process of a DeviceAgent: the generated AIDL stub in front of the simulator. */
final class StubAgent extends ITaskManager.Stub {
    static final int UID = 10_123;

    /** Each call's name and arguments, as it arrives. */
    final List<String[]> calls = new CopyOnWriteArrayList<>();
    /** What a client in another process would hold. */
    final IBinder binder = remote(this);
    /** These run before and after the simulator gets a call; they may block or throw. */
    volatile BiConsumer<String, String> before = (name, args) -> { };
    volatile BiConsumer<String, String> after = (name, args) -> { };
    volatile UnaryOperator<String> onEvent = UnaryOperator.identity();
    /** Answers a call in place of the simulator, unless it gives null. */
    volatile BinaryOperator<String> instead = (name, args) -> null;
    volatile boolean acceptsListener = true;
    volatile ITaskListener listener;

    private final List<DeathRecipient> mourners = new CopyOnWriteArrayList<>();
    private final SimulatorPort robot;
    private volatile boolean dead;

    StubAgent(Simulator simulator) throws IOException {
        robot = new SimulatorPort(simulator.port, (kind, json) -> {
            ITaskListener target = listener;
            if (target != null && !dead) {
                try {
                    push(target, UID, kind, kind.equals("event") ? onEvent.apply(json) : json);
                } catch (AssertionError e) {
                    // A push that is under way when its process dies is lost.
                    if (!(dead && e.getCause() instanceof DeadObjectException)) {
                        throw e;
                    }
                }
            }
        });
    }

    static void push(ITaskListener target, int uid, String kind, String json) {
        CallingUid.set(uid);
        try {
            if (kind.equals("event")) {
                target.onTaskEvent(json);
            } else {
                target.onContext(json);
            }
        } catch (RemoteException e) {
            throw new AssertionError(e);
        }
    }

    void die() throws IOException {
        dead = true;
        robot.close();
        mourners.forEach(DeathRecipient::binderDied);
    }

    /** The arguments of each call of that name. */
    List<JSONObject> got(String name) {
        return calls.stream().filter(call -> call[0].equals(name)).map(call -> parse(call[1])).toList();
    }

    /** The cloud's own steps that were submitted, without the tasks that the bridge adds. */
    List<String> submittedSteps() {
        return got("submitTask").stream().map(args -> args.optString("cloud_step_id"))
                .filter(step -> !step.contains("#")).toList();
    }

    static JSONObject parse(String json) {
        try {
            return new JSONObject(json);
        } catch (JSONException e) {
            throw new AssertionError(json, e);
        }
    }

    @Override
    public boolean registerListener(ITaskListener added) {
        before.accept("registerListener", "{}");
        if (acceptsListener) {
            listener = ITaskListener.Stub.asInterface(remote((Binder) added.asBinder()));
        }
        return acceptsListener;
    }

    @Override
    public void unregisterListener(ITaskListener removed) {
        before.accept("unregisterListener", "{}");
        listener = null;
    }

    @Override
    public String submitTask(String args) {
        return relay("submitTask", args);
    }

    @Override
    public String scheduleTask(String args) {
        return relay("scheduleTask", args);
    }

    @Override
    public String submitWorkflow(String args) {
        return relay("submitWorkflow", args);
    }

    @Override
    public String scheduleWorkflow(String args) {
        return relay("scheduleWorkflow", args);
    }

    @Override
    public String cancelTask(String args) {
        return relay("cancelTask", args);
    }

    @Override
    public String cancelWorkflow(String args) {
        return relay("cancelWorkflow", args);
    }

    @Override
    public String getTaskStatus(String args) {
        return relay("getTaskStatus", args);
    }

    @Override
    public String listTasks(String args) {
        return relay("listTasks", args);
    }

    @Override
    public String getQueueStatus(String args) {
        return relay("getQueueStatus", args);
    }

    @Override
    public String getPlanningContext(String args) {
        return relay("getPlanningContext", args);
    }

    @Override
    public String getInfo(String args) {
        return relay("getInfo", args);
    }

    private String relay(String name, String args) {
        before.accept(name, args);
        calls.add(new String[] {name, args});
        String scripted = instead.apply(name, args);
        String answer = scripted == null ? robot.call(name, args) : scripted;
        after.accept(name, args);
        return answer;
    }

    /** Hides the local object, so that every call goes through the generated proxy and a Parcel. */
    private IBinder remote(Binder local) {
        return (IBinder) Proxy.newProxyInstance(getClass().getClassLoader(), new Class<?>[] {IBinder.class},
                (proxy, method, args) -> switch (method.getName()) {
                    case "queryLocalInterface" -> null;
                    case "linkToDeath" -> alive().mourners.add((DeathRecipient) args[0]);
                    case "unlinkToDeath" -> mourners.remove((DeathRecipient) args[0]);
                    case "transact" -> alive() != null
                            && local.transact((int) args[0], (Parcel) args[1], (Parcel) args[2], (int) args[3]);
                    default -> method.invoke(local, args);
                });
    }

    private StubAgent alive() throws DeadObjectException {
        if (dead) {
            throw new DeadObjectException();
        }
        return this;
    }
}
