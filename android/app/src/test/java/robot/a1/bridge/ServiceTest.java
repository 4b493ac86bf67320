package robot.a1.bridge;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertNotNull;
import static org.junit.Assert.assertNull;
import static org.junit.Assert.assertTrue;
import static org.robolectric.Shadows.shadowOf;

import android.app.AlarmManager;
import android.app.Notification;
import android.app.NotificationManager;
import android.app.Service;
import android.content.Intent;
import android.net.ConnectivityManager;
import android.os.Looper;
import android.os.PowerManager;
import android.os.SystemClock;
import android.provider.Settings;
import java.io.File;
import java.nio.file.Files;
import java.time.Duration;
import java.util.List;
import org.json.JSONObject;
import org.junit.Test;
import org.robolectric.Robolectric;
import org.robolectric.shadows.ShadowAlarmManager;
import org.robolectric.shadows.ShadowNetwork;
import org.robolectric.shadows.ShadowSystemClock;
import org.robolectric.util.ReflectionHelpers;
import robot.a1.bridge.app.BridgeService;

/** The foreground service's life. */
public final class ServiceTest extends OnRobot {
    @Test
    public void bootAndUpdateStartTheService() {
        for (String action : List.of(Intent.ACTION_BOOT_COMPLETED, Intent.ACTION_MY_PACKAGE_REPLACED)) {
            app.sendBroadcast(new Intent(action).setPackage(app.getPackageName()));
            shadowOf(Looper.getMainLooper()).idle();
            assertEquals(BridgeService.class.getName(),
                    shadowOf(app).getNextStartedService().getComponent().getClassName());
        }
    }

    @Test
    public void itIsInTheForegroundAtOnceAndReportsItsState() throws Exception {
        startService();
        assertNotNull(shadowOf(service.get()).getLastForegroundNotification());
        assertNull(service.get().onBind(new Intent()));
        awaitNotification("Waiting for settings");
        assertEquals("unprovisioned", new JSONObject(dumpsys()).getString("state"));

        provision(settings(), "secret-token");
        connect(binding(0));
        robot.holdNext("setMoveTo");
        cloud.send(Plans.walkthrough("wf-shown"));
        cloud.await("wf-shown", "STARTED step_1");
        awaitNotification("Cloud connected · DeviceAgent connected · Workflows: 1");
        String dump = dumpsys();
        assertTrue(dump, dump.contains("wf-shown") && dump.contains("STARTED") && dump.contains("outbox"));
        assertFalse(dump, dump.contains("secret-token"));
    }

    @Test
    public void aStickyRestartWithANullIntentTakesTheWorkflowUp() throws Exception {
        Settings.Global.putInt(app.getContentResolver(), Settings.Global.BOOT_COUNT, 7);
        interruptTheFirstStep();
        service = Robolectric.buildService(BridgeService.class).create();
        assertEquals(Service.START_STICKY, service.get().onStartCommand(null, 0, 2));
        assertNotNull(shadowOf(service.get()).getLastForegroundNotification());
        connect(binding(1));

        cloud.await("wf", "WORKFLOW_COMPLETED");
        assertEquals(List.of("step_1", "step_2", "step_3"), agent.submittedSteps());
    }

    @Test
    public void afterARebootNothingMoves() throws Exception {
        Settings.Global.putInt(app.getContentResolver(), Settings.Global.BOOT_COUNT, 7);
        interruptTheFirstStep();
        Settings.Global.putInt(app.getContentResolver(), Settings.Global.BOOT_COUNT, 8);
        startService();
        connect(binding(1));

        awaitDumpsys("INTERRUPTED");
        assertEquals(List.of("step_1"), agent.submittedSteps());
    }

    @Test
    public void byDefaultTheRobotStaysAwakeForAsLongAsTheBridgeRuns() throws Exception {
        boot();
        cloud.send(Plans.chain("wf", Plans.move("안방")));
        cloud.await("wf", "WORKFLOW_COMPLETED");
        Wait.until("the workflow's lock to go", () -> !awake());
        assertTrue(lock("link").isHeld() && lock("brief").isHeld());

        service.destroy();
        settle();
        assertFalse(lock("link").isHeld() || lock("brief").isHeld());
        assertEquals(List.of(), alarms());
    }

    @Test
    public void aRobotThatMaySleepIsWokenForItsNextDeadline() throws Exception {
        provision(settings() + "stay_awake = false\n", "token");
        startService();
        connect(binding(0));
        // The next ping is due within 20 s; without word from the core, the alarm would be 60 s away.
        Wait.until("an alarm for the ping", () -> alarms().stream().anyMatch(alarm -> {
            long inMs = alarm.getTriggerAtMs() - SystemClock.elapsedRealtime();
            return alarm.getType() == AlarmManager.ELAPSED_REALTIME_WAKEUP && inMs > 10_000 && inMs <= 20_000;
        }));
        assertFalse(lock("link").isHeld());

        ShadowSystemClock.advanceBy(Duration.ofSeconds(11));
        Wait.until("the processor to be let go", () -> !lock("brief").isHeld());
        // The core may replace an alarm at any moment, and one that is replaced never goes off.
        Wait.until("the alarm", () -> {
            try {
                alarms().forEach(shadowOf(app.getSystemService(AlarmManager.class))::fireAlarm);
            } catch (IllegalArgumentException replaced) {
                return false;
            }
            return lock("brief").isHeld();
        });
        Wait.until("the next alarm", () -> alarms().size() == 1);
    }

    @Test
    public void theWorkflowsWakeLockIsHeldOnlyWhileOneRuns() throws Exception {
        boot();
        Wait.until("rest", () -> !awake());
        robot.holdNext("setMoveTo");
        cloud.send(Plans.walkthrough("wf"));
        Wait.until("the wake lock", this::awake);
        cloud.send(Plans.cancel("wf"));
        Wait.until("its release", () -> !awake());

        robot.holdNext("setMoveTo");
        cloud.send(Plans.walkthrough("next"));
        Wait.until("the wake lock", this::awake);
        service.destroy();
        Wait.until("its release", () -> !awake());
    }

    @Test
    public void aNewNetworkReconnectsTheCloud() throws Exception {
        boot();
        Wait.until("the cloud", () -> bridge.summary().cloudConnected);
        ConnectivityManager connectivity = app.getSystemService(ConnectivityManager.class);
        shadowOf(connectivity).getNetworkCallbacks().iterator().next().onAvailable(ShadowNetwork.newInstance(77));
        Wait.until("a second connection", () -> cloud.logins.size() == 2);

        service.destroy();
        settle();
        assertTrue(shadowOf(connectivity).getNetworkCallbacks().isEmpty());
    }

    @Test
    public void aStartThatFailsIsShownAndTriedAgain() throws Exception {
        provision(settings(), "token");
        File token = new File(bridge.provisioning().settings().getParentFile(), "token");
        Files.delete(token.toPath());
        startService();
        awaitNotification("Not running");
        assertTrue(new JSONObject(dumpsys()).getString("problem").contains("token"));

        Files.writeString(token.toPath(), "token");
        connect(binding(0));
    }

    /** Destroys the service before it has heard that step_1 ended. */
    private void interruptTheFirstStep() throws Exception {
        boot();
        agent.onEvent = event -> event.contains("\"COMPLETED\"") ? null : event;
        cloud.send(Plans.walkthrough("wf"));
        cloud.await("wf", "STARTED step_1");
        service.destroy();
        Wait.until("the stop", () -> bridge.summary().state == Summary.State.STOPPED);
        agent.onEvent = event -> event;
    }

    private boolean awake() {
        return lock("workflow").isHeld();
    }

    private PowerManager.WakeLock lock(String name) {
        return ReflectionHelpers.getField(ReflectionHelpers.<Power>getField(bridge, "power"), name);
    }

    private List<ShadowAlarmManager.ScheduledAlarm> alarms() {
        return shadowOf(app.getSystemService(AlarmManager.class)).getScheduledAlarms();
    }

    private void awaitNotification(String text) throws Exception {
        passTimeUntil("the notification: " + text, () -> shadowOf(app.getSystemService(NotificationManager.class))
                .getAllNotifications().stream()
                .anyMatch(shown -> shown.extras.getCharSequence(Notification.EXTRA_TEXT).toString().contains(text)));
    }
}
