package robot.a1.bridge;

import android.util.Log;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import org.json.JSONException;
import org.json.JSONObject;

/** The voice agent's open turns, and its listener. Each callback is called once. Any thread may call it. */
final class Turns {
    /** Its own, so that a callback that waits for speech to end holds up no event. */
    private final Executor thread = Executors.newSingleThreadExecutor();
    private final Map<Long, TurnOutcome.Callback> open = new LinkedHashMap<>();
    private long tickets;
    private Core core;
    private TurnOutcome.Callback listener;

    synchronized void attach(Core running) {
        core = running;
        core.listen(listener != null);
    }

    synchronized void detach() {
        core = null;
        for (TurnOutcome.Callback callback : open.values()) {
            tell(callback, TurnOutcome.NOT_RUNNING);
        }
        open.clear();
    }

    synchronized void listen(TurnOutcome.Callback callback) {
        listener = callback;
        if (core != null) {
            core.listen(callback != null);
        }
    }

    synchronized void begin(String utterance, Speaker speaker, TurnOutcome.Callback callback) {
        try {
            JSONObject said = new JSONObject().put("utterance", utterance)
                    .putOpt("speaker_context", speaker == null ? null : speaker.toJson());
            if (core != null && core.turn(++tickets, said.toString())) {
                open.put(tickets, callback);
            } else {
                tell(callback, TurnOutcome.NOT_RUNNING);
            }
        } catch (JSONException e) {
            throw new IllegalArgumentException("the speaker cannot be written as JSON", e);
        }
    }

    /** The ticket is 0 if the cloud spoke first. */
    synchronized void onSpeech(long ticket, String outcome) {
        TurnOutcome.Callback callback = ticket == 0 ? listener : open.remove(ticket);
        if (callback != null) {
            tell(callback, new TurnOutcome(outcome));
        }
    }

    private void tell(final TurnOutcome.Callback callback, final TurnOutcome outcome) {
        thread.execute(new Runnable() {
            @Override
            public void run() {
                try {
                    callback.onOutcome(outcome);
                } catch (RuntimeException e) {
                    Log.w(Logs.TAG, "A turn's callback threw " + e.getClass().getName());
                }
            }
        });
    }
}
