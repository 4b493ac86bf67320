package robot.a1.bridge;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import android.os.ParcelFileDescriptor;
import java.io.FileNotFoundException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.util.List;
import org.junit.Test;

/** What the cloud stores on a robot, and the recordings that adb takes from it. */
public final class FleetTest extends OnRobot {
    private String read(String name) throws Exception {
        CallingUid.set(SHELL_UID);
        ParcelFileDescriptor file = door.openFile(uri("recordings/" + name), "r");
        try (InputStream stream = new ParcelFileDescriptor.AutoCloseInputStream(file)) {
            return new String(stream.readAllBytes(), StandardCharsets.UTF_8);
        }
    }

    @Test
    public void provisioningTheSameFilesAgainClearsWhatTheCloudStored() throws Exception {
        boot();
        cloud.send("{\"type\":\"configure\",\"version\":7,\"policy\":{\"mode\":\"shadow\"}}");
        cloud.send("{\"type\":\"rotate_token\",\"token\":\"rotated\"}");
        Wait.until("the new token", () -> cloud.logins.contains("Bearer rotated") && cloud.configVersion == 7);

        provision(settings(), "first-token\n");
        Wait.until("a hello without the configuration", () -> cloud.configVersion == 0);
        assertEquals(List.of("Bearer first-token", "Bearer rotated", "Bearer first-token"), cloud.logins);
    }

    @Test
    public void adbReadsRecordingsEvenOfAStoppedBridgeAndNoOtherFile() throws Exception {
        boot();
        robot.happen("{\"do\":\"fail_next\",\"method\":\"setMoveTo\",\"reason_code\":\"WHEEL_STUCK\","
                + "\"reason_params\":{\"vendor_code\":\"MTR-0x2F\"}}");
        cloud.send(Plans.walkthrough("wf"));
        cloud.await("wf", "FAILED step_1");
        Wait.until("the failure's recording", () -> bridge.recordings(false).length == 1);
        String list = adb("recordings", null).getString("ok");
        assertTrue(list, list.matches("000001-failure.jsonl:\\d+,000002-request.jsonl:\\d+,"));

        service.destroy();
        Wait.until("the stop", () -> bridge.summary().state == Summary.State.STOPPED);
        assertEquals(list, adb("recordings", null).getString("ok"));
        String recording = read("000001-failure.jsonl");
        assertTrue(recording.contains("MTR-0x2F"));
        assertTrue(list.contains(":" + recording.getBytes(StandardCharsets.UTF_8).length + ","));
        for (String name : List.of("..%2Ftoken.json", "..%2F..%2Fsettings-1%2Ftoken", "../store/journal", "")) {
            assertThrows(name, FileNotFoundException.class, () -> read(name));
        }
        CallingUid.set(10_123);
        assertThrows(SecurityException.class, () -> door.openFile(uri("recordings/000001-failure.jsonl"), "r"));
    }
}
