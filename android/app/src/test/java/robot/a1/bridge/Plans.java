package robot.a1.bridge;

import org.json.JSONArray;
import org.json.JSONException;
import org.json.JSONObject;

/** Cloud messages. */
final class Plans {
    private Plans() {
    }

    /** The robot team's walkthrough 2: to the living room, clean it, then to the bedroom. */
    static String walkthrough(String id) throws JSONException {
        return chain(id, token("<sk_100>(position=거실)<sk_end>"), token("<sk_4>(position=거실)<sk_end>"),
                token("<sk_100>(position=안방)<sk_end>"));
    }

    /** Steps step_1, step_2 and so on, each after the one before. */
    static String chain(String id, JSONObject... steps) throws JSONException {
        JSONArray all = new JSONArray();
        for (JSONObject step : steps) {
            JSONArray after = all.length() == 0 ? new JSONArray() : new JSONArray().put("step_" + all.length());
            all.put(step.put("task_type", "device_intent_step").put("cloud_step_id", "step_" + (all.length() + 1))
                    .put("depends_on", after));
        }
        return command("device_task_requests", id).put("device_task_requests", all).toString();
    }

    static String cancel(String id) throws JSONException {
        return command("cancel_workflow", id).toString();
    }

    static JSONObject move(String room) throws JSONException {
        return step("move").put("params", new JSONObject().put("position", room));
    }

    static JSONObject speak(String text) throws JSONException {
        return step("speak").put("params", new JSONObject().put("text", text));
    }

    static JSONObject step(String capability) throws JSONException {
        return new JSONObject().put("capability", capability);
    }

    private static JSONObject token(String text) throws JSONException {
        return new JSONObject().put("token_text", text).put("wait_policy", "completed");
    }

    private static JSONObject command(String type, String id) throws JSONException {
        return new JSONObject().put("type", type).put("request_id", type + "/" + id).put("cloud_workflow_id", id);
    }
}
