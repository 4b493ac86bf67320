package robot.a1.bridge;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertNotNull;
import static org.junit.Assert.assertTrue;

import android.os.Bundle;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.junit.Test;

/** What scripts/deploy can make the robot do: halt, and an active probe. */
public final class OperatorTest extends OnRobot {
    @Test
    public void aHaltStopsTheRobotAndLeavesNothingToRunLater() throws Exception {
        useRobot(1, "assumed");
        boot();
        cloud.send(Plans.chain("later", Plans.move("주방").put("run_at_ms", System.currentTimeMillis() + 600_000)));
        cloud.send(Plans.walkthrough("wf"));
        cloud.await("wf", "STARTED step_1");

        Bundle answer = adb("halt", null);
        assertNotNull(answer.getString("error"), answer.getString("ok"));
        cloud.await("wf", "WORKFLOW_CANCELLED");
        cloud.await("later", "WORKFLOW_CANCELLED");
        Wait.until("the robot to stand", () -> robot.count("halted") == 1);
    }

    @Test
    public void aHaltWorksAfterTheServiceWasStopped() throws Exception {
        useRobot(1, "assumed");
        boot();
        cloud.send(Plans.walkthrough("wf"));
        cloud.await("wf", "STARTED step_1");
        service.destroy();
        Wait.until("the stop", () -> bridge.summary().state == Summary.State.STOPPED);

        CompletableFuture<Bundle> answer = CompletableFuture.supplyAsync(() -> adb("halt", null));
        binding(1).onServiceConnected(AGENT, agent.binder);
        assertNotNull(answer.join().getString("error"), answer.join().getString("ok"));
        Wait.until("the robot to stand", () -> robot.count("halted") == 1);
        Wait.until("the bridge to stop again", () -> bridge.summary().state == Summary.State.STOPPED);
        assertEquals(List.of("step_1"), agent.submittedSteps().stream().filter(it -> it.startsWith("step")).toList());
    }

    @Test
    public void aHaltIsNotDoneWhileAScheduledTaskIsLeft() throws Exception {
        useRobot(1, "assumed");
        provision(settings().replace("call_timeout_ms = 60000", "call_timeout_ms = 2000"), "first-token\n");
        startService();
        connect(binding(0));
        cloud.send(Plans.chain("later", Plans.move("주방").put("run_at_ms", System.currentTimeMillis() + 600_000)));
        Wait.until("the scheduled task", () -> robot.count("submitted") == 1);
        robot.happen("{\"do\":\"ignore_cancels\"}");
        String error = adb("halt", null).getString("error");
        assertTrue(error, error != null && error.contains("did not confirm the stop of later"));
    }

    @Test
    public void aHaltThatFailsSaysSo() throws Exception {
        assertTrue(adb("halt", null).getString("error").contains("press the robot's stop button"));
        settle();
        boot();
        robot.happen("{\"do\":\"stops_fail\"}");
        assertTrue(adb("halt", null).getString("error").contains("did not complete: DEVICE_ERROR"));
    }

    @Test
    public void anActiveProbeMovesTheRobotAndPasses() throws Exception {
        useRobot(10, "assumed");
        boot();
        // 거실 and 안방.
        Bundle answer = adb("probe-active", "6rGw7Iuk,7JWI67Cp,");
        String report = answer.getString("ok");
        assertNotNull(answer.getString("error"), report);
        assertTrue(report, report.matches("(?s).*cancelled_means_stopped +pass.*"));
        Wait.until("one arrival and two halts", () -> robot.count("arrived") == 1 && robot.count("halted") == 2);
    }
}
