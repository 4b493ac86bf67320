package robot.a1.bridge;

import android.util.Log;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.TimeUnit;
import org.json.JSONArray;
import org.json.JSONException;
import org.json.JSONObject;

/** An operator's stop of the robot: the safety stops, and a cancel of every workflow. The cloud hears of both. */
final class Halt implements A1Bridge.Listener {
    private static final long DEADLINE_MS = 15_000;
    private static final String ADVICE = "; press the robot's stop button";
    private static final String PREFIX = "operator-halt-";
    private static final List<String> STOPS = Arrays.asList("stop_movement", "stop_cleaning");

    private final String id = PREFIX + UUID.randomUUID();
    private final Set<String> completedStops = new HashSet<>();
    private final Set<String> endedWorkflows = new HashSet<>();
    /** The workflows that were cancelled. Null until they are known. */
    private Set<String> cancelled;
    private String fault;

    void sendTo(Core core) {
        try {
            JSONArray steps = new JSONArray();
            for (String stop : STOPS) {
                steps.put(new JSONObject().put("task_type", "device_intent_step").put("cloud_step_id", stop)
                        .put("capability", stop));
            }
            handOver(core, command("device_task_requests", id).put("device_task_requests", steps));
            // The stops spare what only waits for its time.
            Set<String> others = otherWorkflows(core);
            for (String other : others) {
                handOver(core, command("cancel_workflow", other));
            }
            noteCancelled(others);
        } catch (JSONException | IllegalStateException e) {
            fail("the workflows could not be listed: " + e.getMessage());
        }
    }

    /** Returns once DeviceAgent has completed both stops and every workflow has ended, and throws otherwise. */
    synchronized void await() {
        long deadline = System.nanoTime() + TimeUnit.MILLISECONDS.toNanos(DEADLINE_MS);
        try {
            while (fault == null && !isDone()) {
                long left = deadline - System.nanoTime();
                if (left <= 0) {
                    fail("DeviceAgent did not confirm the stop in 15 s");
                }
                TimeUnit.NANOSECONDS.timedWait(this, left);
            }
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
            fail("the wait for the stop was interrupted");
        }
        if (fault != null) {
            throw new IllegalStateException(fault + ADVICE);
        }
    }

    @Override
    public synchronized void onEvent(String json) {
        JSONObject event;
        try {
            event = new JSONObject(json);
        } catch (JSONException e) {
            throw new IllegalStateException("the core's event is not JSON", e);
        }
        String name = event.optString("eventName");
        String workflow = event.optString("cloud_workflow_id");
        String step = event.optString("cloud_step_id");
        if (!id.equals(workflow)) {
            if (name.matches("WORKFLOW_(COMPLETED|FAILED|CANCELLED)")) {
                noteEnd(workflow, event.optBoolean("stop_confirmed", true));
            }
        } else if (name.equals("COMPLETED")) {
            completedStops.add(step);
        } else if (name.matches("FAILED|CANCELLED|BLOCKED")) {
            fail(step + " did not complete: " + event.optString("reason_code"));
        }
        notifyAll();
    }

    @Override
    public void onChange(Summary summary) {
        if (summary.state == Summary.State.FAILED || summary.state == Summary.State.UNPROVISIONED) {
            fail("the bridge cannot run" + (summary.problem.isEmpty() ? "" : ": " + summary.problem));
        }
    }

    private boolean isDone() {
        return completedStops.containsAll(STOPS) && cancelled != null && endedWorkflows.containsAll(cancelled);
    }

    private void noteEnd(String workflow, boolean hasStopped) {
        endedWorkflows.add(workflow);
        if (!hasStopped) {
            fail("DeviceAgent did not confirm the stop of " + workflow);
        }
    }

    private synchronized void noteCancelled(Set<String> workflows) {
        cancelled = workflows;
        notifyAll();
    }

    private synchronized void fail(String why) {
        if (fault == null) {
            fault = why;
        }
        notifyAll();
    }

    private static Set<String> otherWorkflows(Core core) throws JSONException {
        Set<String> others = new HashSet<>();
        JSONArray workflows = new JSONObject(core.status()).getJSONArray("workflows");
        for (int i = 0; i < workflows.length(); i++) {
            String other = workflows.getJSONObject(i).getString("cloud_workflow_id");
            if (!other.startsWith(PREFIX)) {
                others.add(other);
            }
        }
        return others;
    }

    private static void handOver(Core core, JSONObject command) {
        try {
            core.handOver(command.toString());
        } catch (IllegalStateException e) {
            // A stop is carried out before its receipt, which waits for the disk.
            Log.w(Logs.TAG, "The operator's stop has no receipt: " + e.getMessage());
        }
    }

    private static JSONObject command(String type, String workflow) throws JSONException {
        return new JSONObject().put("type", type).put("cloud_workflow_id", workflow);
    }
}
