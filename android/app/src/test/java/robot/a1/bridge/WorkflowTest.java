package robot.a1.bridge;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicInteger;
import org.json.JSONObject;
import org.junit.Test;

/** Cloud, Rust, JNI, the Java shell, the AIDL stub and the simulator, end to end. */
public final class WorkflowTest extends OnRobot {
    @Test
    public void walkthrough2RunsItsStepsInOrder() throws Exception {
        boot();
        cloud.send(Plans.walkthrough("wf"));
        cloud.await("wf", "WORKFLOW_COMPLETED");

        assertEquals(List.of("STARTED step_1", "COMPLETED step_1", "STARTED step_2", "COMPLETED step_2",
                "STARTED step_3", "COMPLETED step_3", "WORKFLOW_COMPLETED"),
                cloud.story("wf").stream().filter(line -> !line.startsWith("PROGRESS")).toList());
        assertEquals(List.of("step_1", "step_2", "step_3"), agent.submittedSteps());
        assertEquals("physical", cloud.await("wf", "COMPLETED step_3").getString("evidence"));
        assertEquals(List.of("Bearer first-token"), cloud.logins);
    }

    @Test
    public void walkthrough5CancelsTheRunningStepAndStartsNoOther() throws Exception {
        boot();
        robot.holdNext("setMoveTo");
        cloud.send(Plans.walkthrough("wf"));
        String task = cloud.await("wf", "STARTED step_1").getString("task_id");
        cloud.send(Plans.cancel("wf"));
        cloud.await("wf", "WORKFLOW_CANCELLED");

        assertEquals(task, agent.got("cancelTask").get(0).getString("task_id"));
        assertEquals(List.of("step_1"), agent.submittedSteps());
        Wait.until("the robot's task to end", () -> robot.count("ended") > 0);
    }

    @Test
    public void koreanEmojiAndNulCrossIntact() throws Exception {
        String text = "안녕 \uD83E\uDD16 \0 끝";
        boot();
        cloud.send(Plans.chain("wf", Plans.speak(text)));
        cloud.await("wf", "WORKFLOW_COMPLETED");
        assertEquals(text, agent.got("submitTask").get(0).getJSONObject("params").getString("text"));

        // From Java to Rust, and back.
        bridge.handOver(Plans.chain("handed", Plans.speak(text)));
        cloud.await("handed", "WORKFLOW_COMPLETED");
        assertEquals(text, agent.got("submitTask").get(1).getJSONObject("params").getString("text"));

        // JSON escapes NUL, so a raw one is sent in a string that is not JSON.
        agent.die();
        awaitDumpsys("process died");
        bridge.core().deviceUnavailable(text);
        awaitDumpsys(JSONObject.quote(text));
    }

    @Test
    public void brokenInputIsSurvived() throws Exception {
        boot();
        for (String junk : new String[] {null, "", "{", "[]", "\0", "{\"eventName\":\"\uD83E\"}"}) {
            StubAgent.push(agent.listener, StubAgent.UID, "event", junk);
            if (junk != null) {
                assertEquals("rejected", new JSONObject(bridge.handOver(junk)).getString("status"));
            }
        }
        assertThrows(IllegalStateException.class, () -> Native.verify(null));
        assertThrows(IllegalStateException.class, () -> Native.status(-1, 1));

        cloud.send(Plans.chain("wf", Plans.move("안방")));
        cloud.await("wf", "WORKFLOW_COMPLETED");
    }

    @Test
    public void hungCallsDoNotDelayACancel() throws Exception {
        boot();
        robot.holdNext("setMoveTo");
        cloud.send(Plans.walkthrough("wf"));
        cloud.await("wf", "STARTED step_1");
        hangReads(Native.callThreads() + 2, end);

        cloud.send(Plans.cancel("wf"));
        cloud.await("wf", "WORKFLOW_CANCELLED");
        assertEquals(1, agent.got("cancelTask").size());
    }

    @Test
    public void aQueuedSubmissionNeverRunsAfterItsCancel() throws Exception {
        boot();
        cloud.send(Plans.chain("first", Plans.move("거실")));
        cloud.await("first", "WORKFLOW_COMPLETED");
        CountDownLatch release = new CountDownLatch(1);
        hangReads(3, release);

        bridge.handOver(Plans.chain("wf", Plans.speak("하지 마")));
        awaitDumpsys("SUBMITTED");
        bridge.handOver(Plans.cancel("wf"));
        release.countDown();
        cloud.await("wf", "WORKFLOW_CANCELLED");
        cloud.send(Plans.chain("last", Plans.step("get_battery")));
        cloud.await("last", "WORKFLOW_COMPLETED");

        assertFalse(agent.got("submitTask").toString().contains("하지 마"));
    }

    @Test
    public void aSubmissionThatThrowsIsNotRepeated() throws Exception {
        boot();
        agent.after = (name, args) -> {
            if (name.equals("submitTask")) {
                throw new IllegalStateException("after the task was taken");
            }
        };
        cloud.send(Plans.chain("wf", Plans.move("안방")));
        cloud.await("wf", "WORKFLOW_COMPLETED");
        assertEquals(List.of("step_1"), agent.submittedSteps());
    }

    @Test
    public void aHandedOverResponseGetsTheSameAdmissionAndDedup() throws Exception {
        List<String> heard = new CopyOnWriteArrayList<>();
        bridge.addListener(Runnable::run, new A1Bridge.Listener() {
            @Override
            public void onEvent(String event) {
                heard.add(StubAgent.parse(event).optString("eventName"));
            }

            @Override
            public void onChange(Summary summary) {
                throw new IllegalArgumentException("a faulty listener must not harm the bridge");
            }
        });
        JSONObject response = new JSONObject(Plans.walkthrough("wf"));
        response.remove("type");
        assertThrows(IllegalStateException.class, () -> bridge.handOver(response.toString()));

        provision(settings(), "token");
        bridge.start();
        connect(binding(0));
        assertEquals("accepted", new JSONObject(bridge.handOver(response.toString())).getString("status"));
        assertEquals("duplicate", new JSONObject(bridge.handOver(response.toString())).getString("status"));
        cloud.send(Plans.walkthrough("wf"));
        assertEquals("UNKNOWN_CAPABILITY",
                new JSONObject(bridge.handOver(Plans.chain("bad", Plans.step("fly")))).getString("reason_code"));

        cloud.await("wf", "WORKFLOW_COMPLETED");
        Wait.until("the listener", () -> heard.contains("WORKFLOW_COMPLETED"));
        assertEquals(3, heard.stream().filter("COMPLETED"::equals).count());
        assertEquals(List.of("step_1", "step_2", "step_3"), agent.submittedSteps());
    }

    @Test
    public void probeReportsWithoutMovingTheRobot() throws Exception {
        boot();
        int before = agent.calls.size();
        String report = adb("probe", null).getString("ok");
        assertTrue(report, report.contains("listTasks"));
        assertTrue(agent.calls.size() > before);
        assertEquals(0, robot.count("activity_began") + robot.count("changed"));
    }

    /** Starts reads that hang inside their Binder call, until no thread for ordinary calls is left. */
    private void hangReads(int count, CountDownLatch release) throws Exception {
        AtomicInteger hung = new AtomicInteger();
        agent.before = (name, args) -> {
            if (args.contains("getBatteryInfo")) {
                hung.incrementAndGet();
                hangUntil(release);
            }
        };
        for (int i = 0; i < count; i++) {
            bridge.handOver(Plans.chain("read-" + i, Plans.step("get_battery")));
        }
        Wait.until("three calls to hang", () -> hung.get() >= 3);
    }
}
