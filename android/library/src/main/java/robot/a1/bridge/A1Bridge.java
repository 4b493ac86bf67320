package robot.a1.bridge;

import android.content.Context;
import android.os.Handler;
import android.os.HandlerThread;
import android.os.SystemClock;
import android.util.Log;
import java.io.File;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Objects;
import java.util.concurrent.Executor;
import org.json.JSONException;
import org.json.JSONObject;

/**
 * The bridge, for an app that has a foreground service to keep it alive. There is one a process,
 * and any thread may call it.
 *
 * <p>Once started it keeps itself running: it waits for settings, rebinds DeviceAgent, follows the
 * network, keeps the robot from sleeping through a command, and restarts the core if that fails.
 */
public final class A1Bridge {
    /** Told what the bridge does. */
    public interface Listener {
        /** A {@code task_event} or {@code device_signal} as JSON, the same that the cloud gets. */
        void onEvent(String event);

        /** The state now: once on being added, then at each change. */
        void onChange(Summary summary);
    }

    /** A failure after a run of this length is a new one, and is retried at once. */
    private static final long HEALTHY_RUN_MS = 60_000;

    private static A1Bridge instance;

    private final Context context;
    private final File root;
    private final Provisioning provisioning;
    private final Handler control;
    private final Power power;
    private final Listeners listeners = new Listeners();
    private final Turns turns = new Turns();
    private final Backoff backoff = new Backoff();

    // Written on the control thread only.
    private boolean wanted;
    /** A stopped bridge runs for as long as it has one of these. */
    private final List<Halt> halts = new ArrayList<>();
    private TaskManagerAdapter.Factory factory = AidlTaskManager.FACTORY;
    private TaskManagerAdapter inProcess;
    private volatile Run run;
    private long runBeganMs;
    private volatile Summary summary = new Summary(Summary.State.STOPPED, "");

    private final Runnable restart = new Runnable() {
        @Override
        public void run() {
            endRun();
            if (wanted || !halts.isEmpty()) {
                beginRun();
            } else {
                power.stop();
                publish(new Summary(Summary.State.STOPPED, ""));
            }
        }
    };

    private A1Bridge(Context context) {
        this.context = context;
        // allowBackup="false" does not stop a transfer to another device; this directory does.
        root = new File(context.getNoBackupFilesDir(), "a1-bridge");
        provisioning = new Provisioning(root);
        HandlerThread thread = new HandlerThread("a1-control");
        thread.start();
        control = new Handler(thread.getLooper());
        power = new Power(context, control);
    }

    /** The process's bridge, which is stopped at first. */
    public static synchronized A1Bridge get(Context context) {
        if (instance == null) {
            Context application = context.getApplicationContext();
            instance = new A1Bridge(application == null ? context : application);
        }
        return instance;
    }

    /** Speaks to DeviceAgent's service through another AIDL. Call it before {@link #start}. */
    public void useAdapter(final TaskManagerAdapter.Factory adapters) {
        Objects.requireNonNull(adapters, "adapters");
        control.post(new Runnable() {
            @Override
            public void run() {
                factory = adapters;
                restart.run();
            }
        });
    }

    /** For a host in DeviceAgent's own process. The settings must have {@code android.in_process = true}. */
    public void useInProcess(final TaskManagerAdapter adapter) {
        Objects.requireNonNull(adapter, "adapter");
        control.post(new Runnable() {
            @Override
            public void run() {
                inProcess = adapter;
                restart.run();
            }
        });
    }

    /** Starts the bridge unless it is started, and returns at once. */
    public void start() {
        want(true);
    }

    /**
     * Stops the bridge, and returns at once. This cancels nothing: DeviceAgent finishes the task that
     * it has, and the workflow is taken up at the next start.
     */
    public void stop() {
        want(false);
    }

    /**
     * Stops the robot's motion and cleaning, and cancels every workflow. It works on a stopped bridge too. It
     * waits for DeviceAgent, so keep it off the main thread.
     *
     * @throws IllegalStateException if DeviceAgent has not confirmed the stop within 15 s
     */
    public void halt() {
        final Halt halt = new Halt();
        listeners.add(new Executor() {
            @Override
            public void execute(Runnable task) {
                task.run();
            }
        }, halt);
        control.post(new Runnable() {
            @Override
            public void run() {
                halts.add(halt);
                if (run == null) {
                    restart.run();
                } else {
                    halt.sendTo(run.core);
                }
            }
        });
        try {
            halt.await();
        } finally {
            listeners.remove(halt);
            control.post(new Runnable() {
                @Override
                public void run() {
                    halts.remove(halt);
                    if (!wanted && halts.isEmpty()) {
                        restart.run();
                    }
                }
            });
        }
    }

    /** The state in brief, without waiting. */
    public Summary summary() {
        return summary;
    }

    /** The full state as JSON: link, DeviceAgent, workflows, outbox and recent events. Waits up to 3 s. */
    public String status() {
        Summary now = summary;
        try {
            JSONObject status = new JSONObject().put("state", now.state.name().toLowerCase(Locale.ROOT));
            if (now.state == Summary.State.FAILED) {
                status.put("problem", now.problem);
            } else if (now.state == Summary.State.RUNNING) {
                try {
                    status.put("core", new JSONObject(core().status()));
                } catch (IllegalStateException e) {
                    status.put("problem", e.getMessage());
                }
            }
            return status.put("wake_lock", power.isAwake()).toString(2);
        } catch (JSONException e) {
            throw new IllegalStateException("the core's status is not JSON", e);
        }
    }

    /**
     * Admits a cloud message that came by another way, such as the body of an HTTP response, exactly
     * as if the WebSocket had brought it. It waits for the disk, so keep it off the main thread.
     *
     * @return the receipt as JSON, with {@code status} accepted, duplicate or rejected
     * @throws IllegalStateException if the bridge is not running or gave no receipt in 10 s. The message
     *     may still have been admitted; handing it over again is safe.
     */
    public String handOver(String message) {
        return core().handOver(Objects.requireNonNull(message, "message"));
    }

    /**
     * Sends what someone said to the cloud, carries out the reply, and then tells {@code callback} what to
     * say, exactly once. It returns at once, and supersedes a turn that is still open.
     *
     * @param speaker null if the robot does not identify speakers
     */
    public void turn(String utterance, Speaker speaker, TurnOutcome.Callback callback) {
        turns.begin(Objects.requireNonNull(utterance, "utterance"), speaker,
                Objects.requireNonNull(callback, "callback"));
    }

    /** Sets who is told when the cloud speaks first. With null, DeviceAgent is asked to say it. */
    public void setSpeechListener(TurnOutcome.Callback listener) {
        turns.listen(listener);
    }

    /**
     * A turn's {@code voice_context} as JSON, for an agent that makes its own request to the cloud. It waits
     * up to 250 ms for DeviceAgent, so keep it off the main thread.
     *
     * @throws IllegalStateException if the bridge is not running
     */
    public String voiceContext() {
        return core().voiceContext();
    }

    /** Calls {@code listener} on {@code executor}, which should keep order and must not block its caller. */
    public void addListener(Executor executor, final Listener listener) {
        listeners.add(executor, listener);
        control.post(new Runnable() {
            @Override
            public void run() {
                listeners.tell(listener, null, summary);
            }
        });
    }

    /** Ends the calls to {@code listener}, also those that wait in its executor. */
    public void removeListener(Listener listener) {
        listeners.remove(listener);
    }

    Provisioning provisioning() {
        return provisioning;
    }

    /** Makes a started bridge take up new settings. */
    void reload() {
        control.post(new Runnable() {
            @Override
            public void run() {
                backoff.reset();
                restart.run();
            }
        });
    }

    /** The paths of the saved recordings, oldest first. With {@code savesOne}, a running core adds one. */
    String[] recordings(boolean savesOne) {
        File settings = provisioning.settings();
        Run current = savesOne ? run : null;
        Core core = current == null ? null : current.core;
        return settings == null ? new String[0] : Core.recordings(core, settings, root);
    }

    Core core() {
        Run current = run;
        if (current == null) {
            throw new IllegalStateException("the bridge is not running");
        }
        return current.core;
    }

    private void want(final boolean running) {
        control.post(new Runnable() {
            @Override
            public void run() {
                if (wanted != running) {
                    wanted = running;
                    backoff.reset();
                    restart.run();
                }
            }
        });
    }

    private void beginRun() {
        File settings = provisioning.settings();
        if (settings == null) {
            power.stop();
            publish(new Summary(Summary.State.UNPROVISIONED, ""));
            return;
        }
        try {
            // Until the settings are read, so that a start that fails is tried again on time.
            power.start(true);
            AgentSettings agent = Core.verify(settings);
            power.start(agent.staysAwake);
            run = new Run(context, control, settings, root, listeners, turns, new Owner());
            runBeganMs = SystemClock.elapsedRealtime();
            turns.attach(run.core);
            // Before DeviceAgent is there, so that no stored workflow goes on first.
            for (Halt halt : halts) {
                halt.sendTo(run.core);
            }
            run.attach(agent, factory, inProcess);
            publish(new Summary(false, false, false, 0));
            provisioning.removeOlderThan(settings);
        } catch (IOException e) {
            Log.w(Logs.TAG, "Could not remove the replaced settings", e);
        } catch (RuntimeException | LinkageError e) {
            fail(e instanceof IllegalStateException ? e.getMessage() : e.toString());
        }
    }

    private void endRun() {
        control.removeCallbacks(restart);
        Run ending = run;
        run = null;
        if (ending != null) {
            ending.close();
            turns.detach();
        }
    }

    /** Retries inside the process: after a second crash Android would wait 30 minutes. */
    private void fail(String problem) {
        Log.e(Logs.TAG, "The bridge is not running: " + problem);
        if (run != null && SystemClock.elapsedRealtime() - runBeganMs >= HEALTHY_RUN_MS) {
            backoff.reset();
        }
        endRun();
        publish(new Summary(Summary.State.FAILED, problem));
        control.postDelayed(restart, backoff.next());
    }

    private void publish(Summary now) {
        power.setBusy(now.busy);
        summary = now;
        listeners.tellAll(null, now);
    }

    private final class Owner implements Run.Owner {
        @Override
        public void onChange(Summary now) {
            publish(now);
        }

        @Override
        public void onDeadline(long inMs) {
            power.wakeIn(inMs);
        }

        @Override
        public void onFailure(String reason) {
            fail(reason);
        }
    }
}
