package robot.a1.bridge;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertTrue;

import java.io.File;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.KeyStore;
import java.util.Base64;
import java.util.List;
import java.util.concurrent.TimeUnit;
import javax.net.ssl.KeyManagerFactory;
import javax.net.ssl.SSLContext;
import org.junit.Rule;
import org.junit.Test;
import org.junit.rules.TemporaryFolder;

/** The library out of the APK, under qemu-user. Its libc is glibc behind a shim, and its VM is not ART. */
public final class Arm64Test {
    @Rule
    public final TemporaryFolder folder = new TemporaryFolder();

    @Test
    public void theShippedLibraryCompletesAWorkflowOverTlsAndLogsNoSecret() throws Exception {
        Path dir = folder.getRoot().toPath();
        TestCloud cloud = new TestCloud(selfSigned(dir));
        Files.writeString(dir.resolve("token"), "secret-token");
        Files.writeString(dir.resolve("bridge.toml"), """
                device_id = "a1-arm64"
                state_dir = "state"
                [cloud]
                url = "wss://localhost:%d/bridge"
                token_file = "token"
                ca_file = "ca.pem"
                [device]
                endpoint = "binder"
                call_timeout_ms = 60000
                [android]
                agent_package = "test.agent"
                agent_service = ".TaskService"
                """.formatted(cloud.getPort()));
        Simulator robot = new Simulator(25);
        Path log = dir.resolve("log");
        Process guest = new ProcessBuilder(System.getProperty("a1.arm64.java"), "-cp",
                System.getProperty("java.class.path"), Arm64Guest.class.getName(),
                dir.resolve("bridge.toml").toString(), Integer.toString(robot.port))
                .redirectErrorStream(true).redirectOutput(log.toFile()).start();
        try {
            Wait.until("the guest", () -> !guest.isAlive() || !cloud.logins.isEmpty());
            assertTrue("the guest ended early", guest.isAlive());
            cloud.send(Plans.walkthrough("wf"));
            cloud.await("wf", "WORKFLOW_COMPLETED");
            cloud.send(Plans.chain("talk", Plans.speak("비밀 이야기")));
            cloud.await("talk", "WORKFLOW_COMPLETED");
        } finally {
            guest.getOutputStream().close();
            guest.waitFor(Wait.LIMIT_SECONDS, TimeUnit.SECONDS);
            guest.destroyForcibly();
            robot.close();
            cloud.stop();
            System.out.println(Files.readString(log));
        }

        String output = Files.readString(log);
        assertEquals(0, guest.exitValue());
        assertEquals("Bearer secret-token", cloud.logins.get(0));
        assertTrue(output.contains("stopped in time: true, on aarch64"));
        assertTrue("nothing reached liblog", output.contains("logcat A1Bridge"));
        for (String secret : List.of("secret-token", "거실", "안방", "비밀")) {
            assertFalse(secret, output.contains(secret));
        }
    }

    /** Also leaves the certificate in ca.pem. */
    private static SSLContext selfSigned(Path dir) throws Exception {
        File file = dir.resolve("cloud.p12").toFile();
        char[] password = "password".toCharArray();
        assertEquals(0, new ProcessBuilder(System.getProperty("java.home") + "/bin/keytool", "-genkeypair",
                "-keystore", file.getPath(), "-storepass", "password", "-alias", "cloud", "-keyalg", "EC",
                "-startdate", "-1d", "-dname", "CN=localhost", "-ext", "san=dns:localhost").start().waitFor());
        KeyStore store = KeyStore.getInstance(file, password);
        Files.writeString(dir.resolve("ca.pem"), "-----BEGIN CERTIFICATE-----\n"
                + Base64.getMimeEncoder().encodeToString(store.getCertificate("cloud").getEncoded())
                + "\n-----END CERTIFICATE-----\n");
        KeyManagerFactory keys = KeyManagerFactory.getInstance(KeyManagerFactory.getDefaultAlgorithm());
        keys.init(store, password);
        SSLContext tls = SSLContext.getInstance("TLS");
        tls.init(keys.getKeyManagers(), null, null);
        return tls;
    }
}
