package robot.a1.bridge;

import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicLong;
import org.json.JSONObject;
import org.junit.Test;

/** Not a test: scripts/android/bench-jni runs it, and the test runner only supplies Android's classes. */
public final class HandOffBench extends OnRobot {
    private static final int WARM_UP = 100;
    private static final int SAMPLES = 300;

    @Test
    public void measure() throws Exception {
        boot();
        AtomicLong began = new AtomicLong();
        List<Long> handOffs = new CopyOnWriteArrayList<>();
        agent.onEvent = event -> {
            if (StubAgent.parse(event).optString("eventName").equals("COMPLETED")) {
                began.set(System.nanoTime());
            }
            return event;
        };
        agent.before = (name, args) -> {
            long now = System.nanoTime();
            if (name.equals("submitTask") && !args.contains("\"step_1\"")) {
                handOffs.add(now - began.get());
            }
        };
        for (int i = 0; handOffs.size() < WARM_UP + SAMPLES; i++) {
            JSONObject[] moves = new JSONObject[11];
            for (int step = 0; step < moves.length; step++) {
                moves[step] = Plans.move(step % 2 == 0 ? "거실" : "주방");
            }
            cloud.send(Plans.chain("moves-" + i, moves));
            cloud.await("moves-" + i, "WORKFLOW_COMPLETED");
        }
        report("step hand-off (COMPLETED given to the listener -> next submitTask at the stub)", handOffs);

        List<Long> cancels = new CopyOnWriteArrayList<>();
        agent.onEvent = event -> event;
        agent.before = (name, args) -> {
            if (name.equals("cancelTask")) {
                cancels.add(System.nanoTime() - began.get());
            }
        };
        for (int i = 0; cancels.size() < WARM_UP + SAMPLES; i++) {
            robot.holdNext("setMoveTo");
            cloud.send(Plans.chain("held-" + i, Plans.move("안방")));
            cloud.await("held-" + i, "STARTED step_1");
            String cancel = Plans.cancel("held-" + i);
            began.set(System.nanoTime());
            cloud.send(cancel);
            cloud.await("held-" + i, "WORKFLOW_CANCELLED");
        }
        report("cancel (sent by the cloud on loopback -> cancelTask at the stub)", cancels);
    }

    private static void report(String what, List<Long> nanos) {
        List<Long> sorted = nanos.stream().skip(WARM_UP).sorted().toList();
        System.out.printf("%n%s: median %.2f ms, 99th percentile %.2f ms, of %d%n", what,
                sorted.get(sorted.size() / 2) / 1e6, sorted.get(sorted.size() * 99 / 100) / 1e6, sorted.size());
    }
}
