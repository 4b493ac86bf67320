package robot.a1.bridge;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;
import static org.robolectric.Shadows.shadowOf;

import java.io.File;
import java.io.FileNotFoundException;
import java.util.List;
import java.util.Map;
import org.junit.Test;
import robot.a1.bridge.app.BridgeService;

/** The door for adb. */
public final class ProvisioningTest extends OnRobot {
    @Test
    public void anotherUidCanDoNothing() throws Exception {
        String sizes = upload(Map.of("bridge.toml", settings(), "token", "token"));
        for (int uid : new int[] {10_999, StubAgent.UID, 1000, 1_002_000}) {
            CallingUid.set(uid);
            for (String command : List.of("begin", "commit", "status", "probe", "start", "stop")) {
                assertThrows(command, SecurityException.class, () -> door.call(command, sizes, null));
            }
            assertThrows(SecurityException.class, () -> door.openFile(uri("token"), "w"));
        }
        assertEquals(null, bridge.provisioning().settings());
    }

    @Test
    public void evenAdbCannotReadBackOrLeaveTheDirectory() throws Exception {
        upload(Map.of("token", "token"));
        CallingUid.set(SHELL_UID);
        for (String mode : List.of("r", "rw")) {
            assertThrows(FileNotFoundException.class, () -> door.openFile(uri("token"), mode));
        }
        for (String name : List.of("..", "../x", "..%2Fx", "a/b", "")) {
            assertThrows(name, FileNotFoundException.class, () -> door.openFile(uri(name), "w"));
        }
    }

    @Test
    public void aBadSetIsExplainedAndLeavesTheOldOneRunning() throws Exception {
        boot();
        File inForce = bridge.provisioning().settings();
        String good = settings();
        Map<String, String> causes = Map.of(
                good + "surprise = 1\n", "surprise",
                good.replace("\"token\"", "\"absent\""), "absent",
                good.replace("\"token\"", "\"../settings-1/token\""), "cloud.token_file",
                good.replace("ws:", "wss:").replace("[device]", "ca_file = \"token\"\n[device]"), "ca_file",
                good.replace("agent_package", "#"), "android.agent_package",
                good.replace(".TaskService", "a/b"), "android.agent_service",
                good + "agent_cert_sha256 = \"\"\n", "android.agent_cert_sha256");
        for (Map.Entry<String, String> bad : causes.entrySet()) {
            String error = adb("commit", upload(Map.of("bridge.toml", bad.getKey(), "token", "new")))
                    .getString("error");
            assertTrue(bad.getValue() + ": " + error, error != null && error.contains(bad.getValue()));
        }
        String cutShort = upload(Map.of("bridge.toml", good, "token", "new")).replace("token:3", "token:30");
        assertTrue(adb("commit", cutShort).getString("error").contains("incomplete"));

        settle();
        assertEquals(inForce, bridge.provisioning().settings());
        assertFalse(new File(inForce.getParentFile().getParentFile(), "staged").exists());
        assertEquals(1, app.bound.size());
    }

    @Test
    public void aNewSetTakesOverAndTheOldTokenIsGone() throws Exception {
        boot();
        cloud.send(Plans.chain("wf", Plans.move("안방")));
        cloud.await("wf", "WORKFLOW_COMPLETED");
        File old = bridge.provisioning().settings().getParentFile();
        assertTrue(old.toPath().startsWith(app.getNoBackupFilesDir().toPath()));

        // As Notepad saves them.
        provision("\uFEFF" + settings().replace("\n", "\r\n"), "\uFEFFsecond-token\r\n");
        connect(binding(1));
        Wait.until("the new token", () -> cloud.logins.contains("Bearer second-token"));
        assertFalse(old.exists());
        assertTrue(bridge.handOver(Plans.chain("wf", Plans.move("안방"))).contains("duplicate"));
    }

    @Test
    public void aSimulatorsSocketBindsNothingAndSharesNoStateWithTheRobot() throws Exception {
        provision(settings().replace("\"binder\"", "\"tcp:127.0.0.1:" + robot.port + "\""), "token");
        startService();
        cloud.send(Plans.walkthrough("wf"));
        cloud.await("wf", "WORKFLOW_COMPLETED");
        assertEquals(List.of(), app.bound);

        provision(settings(), "token");
        connect(binding(0));
        assertTrue(bridge.handOver(Plans.walkthrough("wf")).contains("accepted"));
    }

    @Test
    public void adbStartsAndStopsTheService() {
        assertEquals("started", adb("start", null).getString("ok"));
        assertEquals(BridgeService.class.getName(),
                shadowOf(app).getNextStartedService().getComponent().getClassName());
        assertTrue(adb("stop", null).getString("ok").startsWith("stopped"));
        assertEquals(BridgeService.class.getName(),
                shadowOf(app).getNextStoppedService().getComponent().getClassName());
        assertEquals("Bundle[{error=the bridge is not running}]", adb("probe", null).toString());
    }
}
