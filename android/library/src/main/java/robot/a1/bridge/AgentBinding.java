package robot.a1.bridge;

import android.content.ComponentName;
import android.content.Context;
import android.content.Intent;
import android.content.ServiceConnection;
import android.os.Handler;
import android.os.IBinder;
import android.os.RemoteException;
import android.util.Log;
import java.security.GeneralSecurityException;

/**
 * Keeps the core connected to DeviceAgent's service, through every way that a binding can end.
 *
 * <p>All state belongs to the control thread. Callbacks come from other threads and can be late, so
 * each one names the {@link Bond} or {@link Peer} it is about, and is dropped if that is history.
 */
final class AgentBinding implements AgentLink {
    private static final long FIRST_CONNECT_DEADLINE_MS = 10_000;
    private static final long LONGEST_CONNECT_DEADLINE_MS = 160_000;

    private final Context context;
    private final Handler control;
    private final Core core;
    private final AgentSettings agent;
    private final TaskManagerAdapter.Factory adapters;
    private final Backoff backoff = new Backoff();
    private long connectDeadlineMs = FIRST_CONNECT_DEADLINE_MS;
    private Bond bond;
    private Peer peer;

    private final Runnable bindAgain = new Runnable() {
        @Override
        public void run() {
            open();
        }
    };

    private final Runnable giveUpWaiting = new Runnable() {
        @Override
        public void run() {
            retry("DeviceAgent's service did not connect within " + connectDeadlineMs + " ms");
            // Unbinding ends a service that is merely slow to start, so the next try waits longer.
            connectDeadlineMs = Math.min(2 * connectDeadlineMs, LONGEST_CONNECT_DEADLINE_MS);
        }
    };

    AgentBinding(Context context, Handler control, Core core, AgentSettings agent,
            TaskManagerAdapter.Factory adapters) {
        this.context = context;
        this.control = control;
        this.core = core;
        this.agent = agent;
        this.adapters = adapters;
    }

    @Override
    public void open() {
        ComponentName service = new ComponentName(agent.packageName, agent.serviceClass);
        try {
            // Before binding too, since binding would start an impostor.
            AgentTrust.verifiedUid(context.getPackageManager(), agent);
            bond = new Bond();
            if (context.bindService(new Intent().setComponent(service), bond,
                    Context.BIND_AUTO_CREATE | Context.BIND_IMPORTANT)) {
                awaitConnection("binding to " + service.flattenToShortString());
            } else {
                retry("there is no service " + service.flattenToShortString());
            }
        } catch (GeneralSecurityException e) {
            retry(e.getMessage());
        } catch (RuntimeException e) {
            retry("cannot bind to " + service.flattenToShortString() + ": " + e);
        }
    }

    @Override
    public void close() {
        control.removeCallbacks(bindAgain);
        control.removeCallbacks(giveUpWaiting);
        dropPeer();
        if (bond != null) {
            try {
                // Also after a bindService that failed: Android keeps the connection registered.
                context.unbindService(bond);
            } catch (IllegalArgumentException e) {
                Log.d(Logs.TAG, "The binding was never registered");
            }
            bond = null;
        }
    }

    private void retry(String reason) {
        close();
        report(reason);
        control.postDelayed(bindAgain, backoff.next());
    }

    /** Android reconnects a binding that lives on, but does not promise to. */
    private void awaitConnection(String reason) {
        dropPeer();
        report(reason);
        control.removeCallbacks(giveUpWaiting);
        control.postDelayed(giveUpWaiting, connectDeadlineMs);
    }

    private void report(String reason) {
        Log.i(Logs.TAG, "No DeviceAgent: " + reason);
        core.deviceUnavailable(reason);
    }

    private void connected(IBinder binder) {
        if (binder == null) {
            retry("DeviceAgent's service returned no binder");
            return;
        }
        dropPeer();
        try {
            // Again, since the package may have been replaced while the binding waited.
            int uid = AgentTrust.verifiedUid(context.getPackageManager(), agent);
            Peer found = new Peer(binder, new Attachment(adapters.create(binder), uid));
            binder.linkToDeath(found, 0);
            peer = found;
        } catch (GeneralSecurityException e) {
            retry(e.getMessage());
            return;
        } catch (RemoteException e) {
            awaitConnection("DeviceAgent died while connecting");
            return;
        }
        // No deadline from here: each new attempt on a hung DeviceAgent would strand another thread.
        control.removeCallbacks(giveUpWaiting);
        core.deviceUnavailable("waiting for DeviceAgent to accept the listener");
        peer.attachment.open(peer);
    }

    private void dropPeer() {
        if (peer != null) {
            peer.attachment.close();
            peer.binder.unlinkToDeath(peer, 0);
            peer = null;
        }
    }

    /** Runs on the control thread, where a failure costs a new binding rather than the process. */
    private abstract class Step implements Runnable {
        private final Object subject;

        Step(Object subject) {
            this.subject = subject;
        }

        abstract void take();

        @Override
        public void run() {
            if (subject != bond && subject != peer) {
                return;
            }
            try {
                take();
            } catch (RuntimeException e) {
                retry(e.toString());
            }
        }
    }

    /** One call of bindService. */
    private final class Bond implements ServiceConnection {
        @Override
        public void onServiceConnected(ComponentName name, final IBinder binder) {
            control.post(new Step(this) {
                @Override
                void take() {
                    connected(binder);
                }
            });
        }

        @Override
        public void onServiceDisconnected(ComponentName name) {
            control.post(new Step(this) {
                @Override
                void take() {
                    awaitConnection("DeviceAgent's process died");
                }
            });
        }

        @Override
        public void onBindingDied(ComponentName name) {
            control.post(new Step(this) {
                @Override
                void take() {
                    retry("DeviceAgent was updated or stopped");
                }
            });
        }

        @Override
        public void onNullBinding(ComponentName name) {
            onServiceConnected(name, null);
        }
    }

    /** One process of DeviceAgent. */
    private final class Peer implements IBinder.DeathRecipient, Attachment.Outcome {
        private final IBinder binder;
        private final Attachment attachment;

        Peer(IBinder binder, Attachment attachment) {
            this.binder = binder;
            this.attachment = attachment;
        }

        @Override
        public void onRegistered(final String refusal) {
            control.post(new Step(this) {
                @Override
                void take() {
                    if (refusal != null) {
                        retry(refusal);
                        return;
                    }
                    backoff.reset();
                    connectDeadlineMs = FIRST_CONNECT_DEADLINE_MS;
                    attachment.serve(core);
                }
            });
        }

        @Override
        public void binderDied() {
            control.post(new Step(this) {
                @Override
                void take() {
                    awaitConnection("DeviceAgent's process died");
                }
            });
        }
    }
}
