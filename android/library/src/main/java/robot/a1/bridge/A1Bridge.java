package robot.a1.bridge;

import android.content.Context;
import android.net.ConnectivityManager;
import android.os.Handler;
import android.os.HandlerThread;
import android.os.PowerManager;
import android.provider.Settings;
import android.util.Log;
import java.io.File;
import java.io.IOException;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import org.json.JSONException;
import org.json.JSONObject;

/**
 * The bridge, for an app that has a foreground service to keep it alive. There is one a process,
 * and any thread may call it.
 *
 * <p>Once started it keeps itself running: it waits for settings, rebinds DeviceAgent, follows the
 * network, holds a wake lock while a workflow runs, and restarts the core if that fails.
 */
public final class A1Bridge {
    /** Told what the bridge does. */
    public interface Listener {
        /** A {@code task_event} or {@code device_signal} as JSON, the same that the cloud gets. */
        void onEvent(String event);

        /** The state now: once on being added, then at each change. */
        void onChange(Summary summary);
    }

    private static A1Bridge instance;

    private final Context context;
    private final File root;
    private final Provisioning provisioning;
    private final Handler control;
    private final PowerManager.WakeLock wakeLock;
    private final Map<Listener, Executor> listeners = new ConcurrentHashMap<>();
    private final Backoff backoff = new Backoff();

    // Written on the control thread only.
    private boolean wanted;
    private volatile Run run;
    private volatile Summary summary = new Summary(Summary.State.STOPPED, "");

    private final Runnable restart = new Runnable() {
        @Override
        public void run() {
            endRun();
            if (wanted) {
                beginRun();
            } else {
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
        wakeLock = context.getSystemService(PowerManager.class)
                .newWakeLock(PowerManager.PARTIAL_WAKE_LOCK, "a1bridge:workflow");
        wakeLock.setReferenceCounted(false);
    }

    /** The process's bridge, which is stopped at first. */
    public static synchronized A1Bridge get(Context context) {
        if (instance == null) {
            Context application = context.getApplicationContext();
            instance = new A1Bridge(application == null ? context : application);
        }
        return instance;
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
            return status.put("wake_lock", wakeLock.isHeld()).toString(2);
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

    /** Calls {@code listener} on {@code executor}, which should keep order and must not block its caller. */
    public void addListener(final Executor executor, final Listener listener) {
        listeners.put(listener, executor);
        control.post(new Runnable() {
            @Override
            public void run() {
                tell(listener, executor, null, summary);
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
            publish(new Summary(Summary.State.UNPROVISIONED, ""));
            return;
        }
        try {
            AgentSettings agent = Core.verify(settings);
            run = new Run(settings);
            run.attach(agent);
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
        }
    }

    /** Retries inside the process: after a second crash Android would wait 30 minutes. */
    private void fail(String problem) {
        Log.e(Logs.TAG, "The bridge is not running: " + problem);
        endRun();
        publish(new Summary(Summary.State.FAILED, problem));
        control.postDelayed(restart, backoff.next());
    }

    private void publish(Summary now) {
        if (now.busy) {
            // No time-out: every wait in a workflow has a deadline of its own.
            wakeLock.acquire();
        } else if (wakeLock.isHeld()) {
            wakeLock.release();
        }
        summary = now;
        tellAll(null, now);
    }

    private void tellAll(String event, Summary change) {
        for (Map.Entry<Listener, Executor> entry : listeners.entrySet()) {
            tell(entry.getKey(), entry.getValue(), event, change);
        }
    }

    private void tell(final Listener listener, Executor executor, final String event, final Summary change) {
        try {
            executor.execute(new Runnable() {
                @Override
                public void run() {
                    if (!listeners.containsKey(listener)) {
                        return;
                    }
                    if (event != null) {
                        listener.onEvent(event);
                    } else {
                        listener.onChange(change);
                    }
                }
            });
        } catch (RuntimeException e) {
            Log.w(Logs.TAG, "A listener or its executor threw " + e.getClass().getName());
        }
    }

    /** The core and what feeds it, from one start to the next stop or failure. */
    private final class Run implements Core.Observer {
        private final Core core;
        private NetworkWatch network;
        private AgentBinding binding;

        Run(File settings) {
            String boots = Settings.Global.getString(context.getContentResolver(), Settings.Global.BOOT_COUNT);
            core = new Core(settings, root, boots, this);
        }

        void attach(AgentSettings agent) {
            network = new NetworkWatch(context.getSystemService(ConnectivityManager.class), core);
            if (agent != null) {
                binding = new AgentBinding(context, control, core, agent);
                binding.open();
            }
        }

        void close() {
            if (!core.stop()) {
                Log.e(Logs.TAG, "The core missed its deadline to stop");
            }
            if (binding != null) {
                binding.close();
            }
            if (network != null) {
                network.close();
            }
        }

        @Override
        public void onEvent(String event) {
            tellAll(event, null);
        }

        @Override
        public void onChange(final Summary now) {
            control.post(new Runnable() {
                @Override
                public void run() {
                    if (run == Run.this) {
                        publish(now);
                    }
                }
            });
        }

        @Override
        public void onFailure(final String reason) {
            control.post(new Runnable() {
                @Override
                public void run() {
                    if (run == Run.this) {
                        fail(reason);
                    }
                }
            });
        }
    }
}
