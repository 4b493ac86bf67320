package robot.a1.bridge.app;

import android.app.Notification;
import android.app.NotificationChannel;
import android.app.NotificationManager;
import android.app.Service;
import android.content.Context;
import android.content.Intent;
import android.os.Handler;
import android.os.IBinder;
import android.util.Log;
import java.io.FileDescriptor;
import java.io.PrintWriter;
import java.util.concurrent.Executor;
import robot.a1.bridge.A1Bridge;
import robot.a1.bridge.R;
import robot.a1.bridge.Summary;

/** The foreground service that keeps the bridge's process alive, and shows its state. */
public final class BridgeService extends Service implements A1Bridge.Listener {
    private static final String CHANNEL = "status";
    private static final int NOTIFICATION_ID = 1;
    // Android drops updates that come faster than a few a second, and the last one matters most.
    private static final long REFRESH_DELAY_MS = 500;

    private A1Bridge bridge;
    private Handler main;
    private boolean refreshDue;

    private final Runnable refresh = new Runnable() {
        @Override
        public void run() {
            refreshDue = false;
            getSystemService(NotificationManager.class).notify(NOTIFICATION_ID, notification());
        }
    };

    static Intent intent(Context context) {
        return new Intent(context, BridgeService.class);
    }

    @Override
    public void onCreate() {
        getSystemService(NotificationManager.class).createNotificationChannel(
                new NotificationChannel(CHANNEL, getString(R.string.app_name), NotificationManager.IMPORTANCE_LOW));
        main = new Handler(getMainLooper());
        bridge = A1Bridge.get(this);
        bridge.addListener(new Executor() {
            @Override
            public void execute(Runnable task) {
                main.post(task);
            }
        }, this);
    }

    /** The intent is null after a sticky restart, and carries nothing otherwise. */
    @Override
    public int onStartCommand(Intent intent, int flags, int startId) {
        try {
            // First, since Android allows as little as five seconds. The type is the manifest's.
            startForeground(NOTIFICATION_ID, notification());
        } catch (IllegalStateException e) {
            // Android 12 may refuse a restart from the background. Work on for as long as it lets us.
            Log.e("A1Bridge", "Not in the foreground; put the app on the battery allowlist", e);
        }
        bridge.start();
        return START_STICKY;
    }

    @Override
    public void onDestroy() {
        bridge.removeListener(this);
        main.removeCallbacks(refresh);
        bridge.stop();
    }

    @Override
    public IBinder onBind(Intent intent) {
        return null;
    }

    @Override
    public void onEvent(String event) {
        // Events can name rooms, and the notification is for anyone to see.
    }

    @Override
    public void onChange(Summary summary) {
        if (!refreshDue) {
            refreshDue = true;
            main.postDelayed(refresh, REFRESH_DELAY_MS);
        }
    }

    @Override
    protected void dump(FileDescriptor fd, PrintWriter out, String[] args) {
        out.println(bridge.status());
    }

    private Notification notification() {
        return new Notification.Builder(this, CHANNEL)
                .setSmallIcon(R.drawable.ic_bridge)
                .setContentTitle(getString(R.string.app_name))
                .setContentText(describe(bridge.summary()))
                .setOngoing(true)
                .setOnlyAlertOnce(true)
                .build();
    }

    private String describe(Summary summary) {
        switch (summary.state) {
            case RUNNING:
                return getString(R.string.running, link(summary.cloudConnected), link(summary.deviceConnected),
                        summary.workflows);
            case UNPROVISIONED:
                return getString(R.string.unprovisioned);
            case FAILED:
                return getString(R.string.failed, summary.problem);
            default:
                return getString(R.string.starting);
        }
    }

    private String link(boolean up) {
        return getString(up ? R.string.connected : R.string.disconnected);
    }
}
