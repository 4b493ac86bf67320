package robot.a1.bridge;

import android.content.Context;
import android.net.ConnectivityManager;
import android.os.Handler;
import android.provider.Settings;
import android.util.Log;
import java.io.File;

/** The core and what feeds it, from one start to the next stop or failure. It lives on the control thread. */
final class Run {
    /** Called on the control thread, and never after {@link #close}. */
    interface Owner {
        void onChange(Summary now);

        void onDeadline(long inMs);

        void onFailure(String reason);
    }

    final Core core;
    private final Context context;
    private final Handler control;
    private NetworkWatch network;
    private AgentLink link;
    private boolean closed;

    Run(Context context, Handler control, File settings, File root, Listeners listeners, Turns turns, Owner owner) {
        this.context = context;
        this.control = control;
        String boots = Settings.Global.getString(context.getContentResolver(), Settings.Global.BOOT_COUNT);
        core = new Core(settings, root, boots, new Relay(listeners, turns, owner));
    }

    void attach(AgentSettings agent, TaskManagerAdapter.Factory factory, TaskManagerAdapter inProcess) {
        network = new NetworkWatch(context.getSystemService(ConnectivityManager.class), core);
        if (agent.place != AgentSettings.Place.SOCKET) {
            link = agent.place == AgentSettings.Place.SERVICE
                    ? new AgentBinding(context, control, core, agent, factory)
                    : new InProcessLink(control, core, inProcess);
            link.open();
        }
    }

    void close() {
        closed = true;
        if (!core.stop()) {
            Log.e(Logs.TAG, "The core missed its deadline to stop");
        }
        if (link != null) {
            link.close();
        }
        if (network != null) {
            network.close();
        }
    }

    /** Passes the core's notices on, from the core's thread. */
    private final class Relay implements Core.Observer {
        private final Listeners listeners;
        private final Turns turns;
        private final Owner owner;

        Relay(Listeners listeners, Turns turns, Owner owner) {
            this.listeners = listeners;
            this.turns = turns;
            this.owner = owner;
        }

        @Override
        public void onEvent(String event) {
            listeners.tellAll(event, null);
        }

        @Override
        public void onSpeech(long ticket, String outcome) {
            turns.onSpeech(ticket, outcome);
        }

        @Override
        public void onChange(final Summary now) {
            control.post(new Runnable() {
                @Override
                public void run() {
                    if (!closed) {
                        owner.onChange(now);
                    }
                }
            });
        }

        @Override
        public void onDeadline(final long inMs) {
            control.post(new Runnable() {
                @Override
                public void run() {
                    if (!closed) {
                        owner.onDeadline(inMs);
                    }
                }
            });
        }

        @Override
        public void onFailure(final String reason) {
            control.post(new Runnable() {
                @Override
                public void run() {
                    if (!closed) {
                        owner.onFailure(reason);
                    }
                }
            });
        }
    }
}
