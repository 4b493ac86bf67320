package robot.a1.bridge;

import java.util.Objects;
import org.json.JSONException;
import org.json.JSONObject;

/** Who spoke, as the robot's own speaker identification tells it. */
public final class Speaker {
    /** A voice that was not recognised. */
    public static final Speaker UNKNOWN = new Speaker(null, "unknown", Double.NaN);
    /** Several voices at once. */
    public static final Speaker SEVERAL = new Speaker(null, "multi_speaker", Double.NaN);

    private final String id;
    private final String state;
    private final double confidence;

    private Speaker(String id, String state, double confidence) {
        this.id = id;
        this.state = state;
        this.confidence = confidence;
    }

    /** A known person. {@code confidence} is from 0 to 1, or NaN if there is none. */
    public static Speaker identified(String id, double confidence) {
        return new Speaker(Objects.requireNonNull(id, "id"), "identified", confidence);
    }

    JSONObject toJson() throws JSONException {
        return new JSONObject().putOpt("speaker_id", id).put("speaker_state", state)
                .putOpt("speaker_confidence", Double.isFinite(confidence) ? Double.valueOf(confidence) : null);
    }
}
