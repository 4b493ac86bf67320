package robot.a1.bridge;

import java.util.Locale;
import org.json.JSONException;
import org.json.JSONObject;

/** What the voice agent should say. */
public final class TurnOutcome {
    /** How a turn ended. */
    public enum Status {
        /** The cloud replied, and each of its commands is in force. */
        ANSWERED,
        /** A command was rejected, or the utterance was empty or too long. */
        REJECTED,
        /** There is no link to the cloud, or the bridge is not running. */
        OFFLINE,
        /** No reply came in time. */
        TIMEOUT,
        /** A newer turn began. There is nothing to say. */
        SUPERSEDED
    }

    /** Takes an outcome. Calls come one at a time and in order, on a thread of the bridge's own. */
    public interface Callback {
        void onOutcome(TurnOutcome outcome);
    }

    /** Without the core there is no catalog to take a sentence from. */
    static final TurnOutcome NOT_RUNNING = new TurnOutcome("{\"status\":\"offline\",\"expect_reply\":false,"
            + "\"say\":\"지금은 요청을 처리할 수 없어요. 잠시 후에 다시 말씀해 주세요.\",\"receipts\":[]}");

    public final Status status;
    /** Korean, for speech synthesis. It may be empty. */
    public final String say;
    /** Listen for an answer after saying it. */
    public final boolean expectReply;
    /** The whole outcome, with {@code turn_id} and {@code receipts}. */
    public final String json;

    TurnOutcome(String json) {
        try {
            JSONObject fields = new JSONObject(json);
            status = Status.valueOf(fields.getString("status").toUpperCase(Locale.ROOT));
            say = fields.getString("say");
            expectReply = fields.getBoolean("expect_reply");
            this.json = json;
        } catch (JSONException e) {
            throw new IllegalStateException("the core's outcome is not JSON");
        }
    }
}
