package robot.a1.bridge;

import android.app.AlarmManager;
import android.content.Context;
import android.os.Handler;
import android.os.PowerManager;
import android.os.SystemClock;

/**
 * Keeps a suspend from delaying the bridge. The core's timers count through one, but cannot end it.
 * All but {@link #isAwake} runs on the control thread.
 */
final class Power implements AlarmManager.OnAlarmListener {
    /** Time for the last event to cross the network, or for a ping or a new connection. */
    private static final long BRIEF_MS = 10_000;
    /** The core has no deadline while it dials, nor while it is down. */
    private static final long LONGEST_SLEEP_MS = 60_000;

    private final AlarmManager alarms;
    private final Handler control;
    private final PowerManager.WakeLock link;
    private final PowerManager.WakeLock workflow;
    private final PowerManager.WakeLock brief;

    Power(Context context, Handler control) {
        this.control = control;
        alarms = context.getSystemService(AlarmManager.class);
        link = newLock(context, "a1bridge:link");
        brief = newLock(context, "a1bridge:brief");
        workflow = newLock(context, "a1bridge:workflow");
    }

    void start(boolean staysAwake) {
        hold(link, staysAwake);
        wakeIn(LONGEST_SLEEP_MS);
    }

    void stop() {
        alarms.cancel(this);
        hold(link, false);
        hold(workflow, false);
        hold(brief, false);
    }

    /** No time-out: every wait in a workflow has a deadline of its own. */
    void setBusy(boolean busy) {
        if (!busy && workflow.isHeld()) {
            brief.acquire(BRIEF_MS);
        }
        hold(workflow, busy);
    }

    /** Also with a wake lock, which Low Power Standby ignores. An exact alarm for a listener needs no permission. */
    void wakeIn(long ms) {
        long at = SystemClock.elapsedRealtime() + Math.min(ms, LONGEST_SLEEP_MS);
        alarms.setExact(AlarmManager.ELAPSED_REALTIME_WAKEUP, at, "a1bridge", this, control);
    }

    @Override
    public void onAlarm() {
        brief.acquire(BRIEF_MS);
        wakeIn(LONGEST_SLEEP_MS);
    }

    boolean isAwake() {
        return link.isHeld() || workflow.isHeld();
    }

    private static PowerManager.WakeLock newLock(Context context, String tag) {
        PowerManager.WakeLock lock =
                context.getSystemService(PowerManager.class).newWakeLock(PowerManager.PARTIAL_WAKE_LOCK, tag);
        lock.setReferenceCounted(false);
        return lock;
    }

    private static void hold(PowerManager.WakeLock lock, boolean wanted) {
        if (wanted) {
            lock.acquire();
        } else if (lock.isHeld()) {
            lock.release();
        }
    }
}
