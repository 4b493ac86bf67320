package robot.a1.bridge;

import java.util.UUID;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.TimeUnit;
import org.json.JSONArray;
import org.json.JSONException;
import org.json.JSONObject;

/** An operator's stop of the robot: the safety stops, and a cancel of every workflow. The cloud hears of both. */
final class Halt implements A1Bridge.Listener {
    private static final long DEADLINE_MS = 15_000;
    private static final String ADVICE = "; press the robot's stop button";

    private final String id = "operator-halt-" + UUID.randomUUID();
    /** Empty for a stop that has completed, or else why it has not. */
    private final BlockingQueue<String> outcomes = new ArrayBlockingQueue<>(2);

    void sendTo(Core core) {
        try {
            JSONArray steps = new JSONArray();
            for (String stop : new String[] {"stop_movement", "stop_cleaning"}) {
                steps.put(new JSONObject().put("task_type", "device_intent_step").put("cloud_step_id", stop)
                        .put("capability", stop));
            }
            core.handOver(command("device_task_requests", id).put("device_task_requests", steps).toString());
            // The stops spare what only waits for its time.
            JSONArray workflows = new JSONObject(core.status()).getJSONArray("workflows");
            for (int i = 0; i < workflows.length(); i++) {
                String other = workflows.getJSONObject(i).getString("cloud_workflow_id");
                if (!other.startsWith("operator-halt-")) {
                    core.handOver(command("cancel_workflow", other).toString());
                }
            }
        } catch (JSONException e) {
            throw new IllegalStateException("the core's status is not JSON", e);
        }
    }

    /** Returns once DeviceAgent has completed both stops, and throws otherwise. */
    void await() {
        long deadline = System.nanoTime() + TimeUnit.MILLISECONDS.toNanos(DEADLINE_MS);
        try {
            for (int stops = 0; stops < 2; stops++) {
                String fault = outcomes.poll(deadline - System.nanoTime(), TimeUnit.NANOSECONDS);
                if (fault == null) {
                    throw new IllegalStateException("DeviceAgent did not confirm the stop in 15 s" + ADVICE);
                } else if (!fault.isEmpty()) {
                    throw new IllegalStateException(fault + ADVICE);
                }
            }
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
            throw new IllegalStateException("the wait for the stop was interrupted" + ADVICE, e);
        }
    }

    @Override
    public void onEvent(String json) {
        try {
            JSONObject event = new JSONObject(json);
            String name = event.optString("eventName");
            if (id.equals(event.optString("cloud_workflow_id")) && name.matches("COMPLETED|FAILED|CANCELLED|BLOCKED")) {
                outcomes.offer(name.equals("COMPLETED") ? ""
                        : event.optString("cloud_step_id") + " did not complete: " + event.optString("reason_code"));
            }
        } catch (JSONException e) {
            throw new IllegalStateException("the core's event is not JSON", e);
        }
    }

    @Override
    public void onChange(Summary summary) {
        if (summary.state == Summary.State.FAILED || summary.state == Summary.State.UNPROVISIONED) {
            outcomes.offer("the bridge cannot run" + (summary.problem.isEmpty() ? "" : ": " + summary.problem));
        }
    }

    private static JSONObject command(String type, String workflow) throws JSONException {
        return new JSONObject().put("type", type).put("cloud_workflow_id", workflow);
    }
}
