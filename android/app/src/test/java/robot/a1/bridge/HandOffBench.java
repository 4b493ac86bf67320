package robot.a1.bridge;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.json.JSONException;
import org.json.JSONObject;
import org.junit.Test;

/**
 * Not a test: scripts/android/bench-jni runs it, and the test runner only supplies Android's classes. As in the
 * socket's benchmark, this thread plays the tasks, so that no simulator works while the clock runs.
 */
public final class HandOffBench extends OnRobot {
    private static final int STEPS = 16;
    private static final int WORKFLOWS = 10;
    /** Enough for the JVM to compile the path, as it is on a robot. */
    private static final int WARM_UP_WORKFLOWS = 200;
    private static final int CANCELS = 200;
    private static final long STEP_MS = 100;

    private record Call(long arrivedAt, String args) { }

    private final BlockingQueue<Call> calls = new LinkedBlockingQueue<>();

    @Test
    public void measure() throws Exception {
        boot();
        agent.instead = (name, args) -> {
            long now = System.nanoTime();
            if (!name.equals("submitTask") && !name.equals("cancelTask")) {
                return null;
            }
            calls.add(new Call(now, args));
            agent.calls.clear();
            return "{\"ok\":{\"task_id\":\"" + StubAgent.parse(args).optString("request_id") + "\"}}";
        };
        for (int i = 0; i < WARM_UP_WORKFLOWS; i++) {
            play("warm-" + i, 0);
        }
        List<Long> handOffs = new ArrayList<>();
        for (int i = 0; i < WORKFLOWS; i++) {
            handOffs.addAll(play("moves-" + i, STEP_MS));
        }
        report("hand-off", handOffs);
        report("cancel", cancels());
        report("harness", withoutTheBridge());
    }

    /** Gives each time from a COMPLETED to the next submitTask. */
    private List<Long> play(String workflow, long stepMs) throws Exception {
        JSONObject[] moves = new JSONObject[STEPS];
        for (int step = 0; step < STEPS; step++) {
            moves[step] = Plans.move("거실");
        }
        cloud.send(Plans.chain(workflow, moves));
        List<Long> gaps = new ArrayList<>();
        long completedAt = 0;
        for (int step = 0; step < STEPS; step++) {
            Call call = calls.take();
            gaps.add(call.arrivedAt - completedAt);
            push(event("STARTED", call));
            String completed = event("COMPLETED", call);
            Thread.sleep(stepMs);
            completedAt = System.nanoTime();
            push(completed);
        }
        cloud.await(workflow, "WORKFLOW_COMPLETED");
        return gaps.subList(1, STEPS);
    }

    private List<Long> cancels() throws Exception {
        List<Long> gaps = new ArrayList<>();
        for (int i = 0; i < CANCELS; i++) {
            cloud.send(Plans.chain("held-" + i, Plans.move("안방")));
            Call task = calls.take();
            push(event("STARTED", task));
            cloud.await("held-" + i, "STARTED step_1");
            String cancel = Plans.cancel("held-" + i);
            long sentAt = System.nanoTime();
            cloud.send(cancel);
            gaps.add(calls.take().arrivedAt - sentAt);
            push(event("CANCELLED", task));
            cloud.await("held-" + i, "WORKFLOW_CANCELLED");
        }
        return gaps;
    }

    /** The same two transactions, with a listener that submits at once. */
    private List<Long> withoutTheBridge() throws Exception {
        TaskManagerAdapter adapter = AidlTaskManager.FACTORY.create(agent.binder);
        adapter.register(new TaskManagerAdapter.Callbacks() {
            @Override
            public void onTaskEvent(String event) {
                try {
                    adapter.call("submitTask", event);
                } catch (Exception e) {
                    throw new AssertionError(e);
                }
            }

            @Override
            public void onContext(String context) { }
        });
        String completed = event("COMPLETED", new Call(0, "{\"request_id\":\"r\"}"));
        List<Long> gaps = new ArrayList<>();
        for (int i = 0; i < WORKFLOWS * STEPS; i++) {
            Thread.sleep(STEP_MS);
            long completedAt = System.nanoTime();
            push(completed);
            gaps.add(calls.take().arrivedAt - completedAt);
        }
        return gaps;
    }

    private static String event(String name, Call submission) throws JSONException {
        String request = StubAgent.parse(submission.args).getString("request_id");
        JSONObject result = new JSONObject().put("outcome", "arrived").put("physicalCompletionObserved", true);
        return new JSONObject().put("eventName", name).put("task_id", request).put("request_id", request)
                .put("result", result).toString();
    }

    private void push(String event) {
        StubAgent.push(agent.listener, StubAgent.UID, "event", event);
    }

    /** One line for bench/android.py: the figure's name, and its samples in nanoseconds. */
    private static void report(String name, List<Long> nanos) {
        System.out.printf("%nsamples %s %s%n", name, nanos);
    }
}
