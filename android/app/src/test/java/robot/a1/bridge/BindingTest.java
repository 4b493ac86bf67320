package robot.a1.bridge;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertTrue;
import static org.robolectric.Shadows.shadowOf;

import android.content.ServiceConnection;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicInteger;
import org.json.JSONObject;
import org.junit.Test;

/** Whom the bridge trusts, and every way that a binding ends. */
public final class BindingTest extends OnRobot {
    @Test
    public void aDeathInMidStepIsFollowedByARebindAndNoSecondSubmission() throws Exception {
        boot();
        StubAgent first = agent;
        // The step's end never reaches the bridge through this binder.
        first.onEvent = event -> event.contains("\"COMPLETED\"") ? null : event;
        cloud.send(Plans.walkthrough("wf"));
        cloud.await("wf", "STARTED step_1");
        first.die();
        binding(0).onServiceDisconnected(AGENT);
        Wait.until("the death to show", () -> !bridge.summary().deviceConnected);

        agent = new StubAgent(robot);
        connect(binding(0));
        cloud.await("wf", "WORKFLOW_COMPLETED");
        assertEquals(List.of("step_1"), first.submittedSteps());
        assertEquals(List.of("step_2", "step_3"), agent.submittedSteps());
        assertEquals(AGENT, app.target);
        assertEquals(List.of(), app.unbound);
    }

    @Test
    public void aCallQueuedForADeadBindingReachesNobody() throws Exception {
        boot();
        StubAgent first = agent;
        CountDownLatch release = new CountDownLatch(1);
        AtomicInteger hung = new AtomicInteger();
        first.before = (name, args) -> {
            if (name.equals("submitTask")) {
                hung.incrementAndGet();
                hangUntil(release);
            }
        };
        for (int i = 0; i < 3; i++) {
            bridge.handOver(Plans.chain("read-" + i, Plans.step("get_battery")));
        }
        Wait.until("three calls to hang", () -> hung.get() == 3);
        // Calls are paced, so this one waits behind the three.
        bridge.handOver(Plans.chain("queued", Plans.step("get_battery")));

        // The old process lives on here, so a call that leaked to it would be seen.
        binding(0).onBindingDied(AGENT);
        Wait.until("the death to show", () -> !bridge.summary().deviceConnected);
        release.countDown();
        agent = new StubAgent(robot);
        connect(binding(1));
        cloud.await("queued", "WORKFLOW_COMPLETED");

        assertEquals(3, hung.get());
        assertEquals(1, agent.got("submitTask").stream()
                .filter(args -> args.optString("cloud_workflow_id").equals("queued")).count());
        first.die();
    }

    @Test
    public void everyDeadEndIsUnboundAndTriedAgain() throws Exception {
        provision(settings(), "token");
        app.bindResult = () -> false;
        startService();
        awaitDumpsys("there is no service");

        app.bindResult = () -> {
            throw new SecurityException("not allowed");
        };
        binding(1);
        awaitDumpsys("not allowed");

        app.bindResult = () -> true;
        binding(2).onServiceConnected(AGENT, null);
        awaitDumpsys("returned no binder");

        binding(3).onBindingDied(AGENT);
        awaitDumpsys("updated or stopped");

        // Binding 4 never calls back. Binding 5 brings a binder that is dead already.
        StubAgent dead = new StubAgent(robot);
        dead.die();
        binding(5).onServiceConnected(AGENT, dead.binder);
        awaitDumpsys("died while connecting");

        agent.acceptsListener = false;
        binding(6).onServiceConnected(AGENT, agent.binder);
        awaitDumpsys("did not accept the listener");

        agent.acceptsListener = true;
        connect(binding(7));
        assertEquals(app.bound.subList(0, 7), app.unbound);

        // A late word about an old binding changes nothing.
        app.bound.get(3).onBindingDied(AGENT);
        settle();
        assertEquals(7, app.unbound.size());
    }

    @Test
    public void aHungRegistrationIsShownAndDoesNotHoldUpAStop() throws Exception {
        agent.before = (name, args) -> hangUntil(end);
        provision(settings(), "token");
        startService();
        binding(0).onServiceConnected(AGENT, agent.binder);
        awaitDumpsys("accept the listener");
        service.destroy();
        Wait.until("the stop", () -> bridge.summary().state == Summary.State.STOPPED);
        assertEquals(app.bound, app.unbound);
    }

    @Test
    public void aPackageWithoutThePlatformsSignatureIsNeverBound() throws Exception {
        installAgent(OTHER_KEY);
        provision(settings(), "token");
        startService();
        awaitDumpsys("lacks the platform's signature");
        assertEquals(List.of(), app.bound);

        shadowOf(app.getPackageManager()).removePackage(AGENT.getPackageName());
        passTimeUntil("the next try", () -> dumpsys().contains("is not installed"));
        installAgent(PLATFORM_KEY);
        connect(binding(0));
    }

    @Test
    public void aConfiguredDigestIsTheOnlyKeyThatCounts() throws Exception {
        String keytoolStyle = sha256(OTHER_KEY).toUpperCase().replaceAll("(..)(?!$)", "$1:");
        provision(settings() + "agent_cert_sha256 = \"" + keytoolStyle + "\"\n", "token");
        startService();
        awaitDumpsys("a signature other than");
        assertEquals(List.of(), app.bound);

        installAgent(OTHER_KEY);
        connect(binding(0));
    }

    @Test
    public void aPackageSwappedWhileBindingIsRefused() throws Exception {
        provision(settings(), "token");
        startService();
        ServiceConnection binding = binding(0);
        installAgent(OTHER_KEY);
        binding.onServiceConnected(AGENT, agent.binder);
        awaitDumpsys("lacks the platform's signature");
        assertTrue(agent.listener == null && agent.calls.isEmpty());
    }

    @Test
    public void aCallbackFromAnotherUidIsIgnored() throws Exception {
        List<String> seen = new CopyOnWriteArrayList<>();
        boot();
        agent.onEvent = event -> seen.add(event) ? event : null;
        robot.holdNext("setMoveTo");
        cloud.send(Plans.chain("wf", Plans.move("안방")));
        cloud.await("wf", "STARTED step_1");

        JSONObject event = new JSONObject(seen.get(seen.size() - 1));
        StubAgent.push(agent.listener, StubAgent.UID + 1, "event", event.put("eventName", "COMPLETED").toString());
        StubAgent.push(agent.listener, StubAgent.UID, "event", event.put("eventName", "FAILED").toString());
        cloud.await("wf", "FAILED step_1");
        assertFalse(cloud.story("wf").contains("COMPLETED step_1"));
    }
}
