package robot.a1.bridge;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertTrue;

import android.os.Bundle;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.json.JSONArray;
import org.json.JSONObject;
import org.junit.Test;
import org.robolectric.RuntimeEnvironment;
import org.robolectric.shadows.ShadowLog;

/** Spoken turns through the AAR, with a cloud that replies as the test says. */
public final class TurnTest extends OnRobot {
    private static final String UTTERANCE = "거실로 가서 공기청정하고 안방으로 이동해줘";

    private final BlockingQueue<TurnOutcome> said = new LinkedBlockingQueue<>();

    @Test
    public void walkthrough2RunsFromTheUtteranceToTheSpokenAnswer() throws Exception {
        bridge.setSpeechListener(said::add);
        online();
        bridge.turn(UTTERANCE, Speaker.identified("user_001", 0.72), said::add);
        JSONObject turn = cloud.turns.poll(30, TimeUnit.SECONDS);
        assertEquals(UTTERANCE, turn.getString("utterance"));
        assertEquals("user_001", turn.getJSONObject("speaker_context").getString("speaker_id"));
        assertTrue(turn.getJSONObject("voice_context").getJSONObject("device_context").has("battery"));
        cloud.send(reply("다녀올게요.").put("turn_id", turn.get("turn_id"))
                .put("commands", new JSONArray().put(new JSONObject(Plans.walkthrough("wf")))).toString());
        TurnOutcome outcome = next();
        assertEquals(List.of(TurnOutcome.Status.ANSWERED, "다녀올게요."), List.of(outcome.status, outcome.say));

        cloud.await("wf", "WORKFLOW_COMPLETED");
        cloud.send(reply("또 할까요?").put("expect_reply", true).toString());
        assertTrue(next().expectReply);
        assertEquals(List.of("step_1", "step_2", "step_3"), agent.submittedSteps());

        String bytes = new String(UTTERANCE.getBytes(UTF_8), ISO_8859_1);
        try (Stream<Path> paths = Files.walk(RuntimeEnvironment.getApplication().getNoBackupFilesDir().toPath())) {
            for (Path file : paths.filter(Files::isRegularFile).toList()) {
                assertFalse(file.toString(), Files.readString(file, ISO_8859_1).contains(bytes));
            }
        }
        assertFalse(ShadowLog.getLogs().toString().contains(UTTERANCE));
    }

    @Test
    public void eachTurnIsAnsweredOnceWhateverBecomesOfTheBridge() throws Exception {
        bridge.turn("안녕", null, said::add);
        assertEquals(TurnOutcome.Status.OFFLINE, next().status);
        online();
        bridge.turn(" ", Speaker.UNKNOWN, said::add);
        assertEquals(TurnOutcome.Status.REJECTED, next().status);
        bridge.turn("안녕", Speaker.UNKNOWN, said::add);
        bridge.turn("안녕", Speaker.SEVERAL, said::add);
        assertEquals(TurnOutcome.Status.SUPERSEDED, next().status);
        service.destroy();
        assertEquals(TurnOutcome.Status.OFFLINE, next().status);
        settle();
        assertEquals(List.of(), List.copyOf(said));
    }

    @Test
    public void withNoListenerDeviceAgentSpeaksAndAdbCanTakeATurn() throws Exception {
        online();
        cloud.send(reply("다녀왔어요.").toString());
        Wait.until("the speech", () -> agent.submittedSteps().equals(List.of("say")));
        assertTrue(new JSONObject(bridge.voiceContext()).getJSONObject("device_context").has("map"));

        // 거실 and u.
        CompletableFuture<Bundle> answer = CompletableFuture.supplyAsync(() -> adb("say", "6rGw7Iuk,dQ==,"));
        JSONObject turn = cloud.turns.poll(30, TimeUnit.SECONDS);
        assertEquals("거실 u", turn.get("utterance") + " " + turn.getJSONObject("speaker_context").get("speaker_id"));
        cloud.send(reply("네.").put("turn_id", turn.get("turn_id")).toString());
        assertTrue(answer.join().getString("ok").contains("\"status\":\"answered\""));
    }

    private void online() throws Exception {
        boot();
        Wait.until("the link", () -> bridge.summary().cloudConnected);
    }

    private TurnOutcome next() throws InterruptedException {
        return said.poll(30, TimeUnit.SECONDS);
    }

    private static JSONObject reply(String say) throws Exception {
        return new JSONObject().put("type", "reply").put("say", say);
    }
}
