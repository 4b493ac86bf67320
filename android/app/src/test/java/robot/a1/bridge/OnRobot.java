package robot.a1.bridge;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.Assert.assertEquals;
import static org.robolectric.Shadows.shadowOf;

import android.content.ComponentName;
import android.content.ContentProvider;
import android.content.ServiceConnection;
import android.content.pm.ApplicationInfo;
import android.content.pm.PackageInfo;
import android.content.pm.Signature;
import android.net.Uri;
import android.os.Bundle;
import android.os.Handler;
import android.os.Looper;
import android.os.ParcelFileDescriptor;
import java.io.OutputStream;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.security.MessageDigest;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import org.junit.After;
import org.junit.Before;
import org.junit.runner.RunWith;
import org.robolectric.Robolectric;
import org.robolectric.RobolectricTestRunner;
import org.robolectric.RuntimeEnvironment;
import org.robolectric.android.controller.ServiceController;
import org.robolectric.annotation.Config;
import org.robolectric.annotation.Implementation;
import org.robolectric.annotation.Implements;
import org.robolectric.shadows.ShadowApplicationPackageManager;
import org.robolectric.shadows.ShadowSystemClock;
import org.robolectric.util.ReflectionHelpers;
import org.robolectric.util.ReflectionHelpers.ClassParameter;
import robot.a1.bridge.app.BridgeService;
import robot.a1.bridge.app.ServiceAdminProvider;

/** The real app and Rust library under Robolectric, between a test cloud and the simulator. */
@RunWith(RobolectricTestRunner.class)
@Config(application = TestApplication.class, sdk = {28, 35}, shadows = {OnRobot.Packages.class, CallingUid.class})
public abstract class OnRobot {
    static final ComponentName AGENT = new ComponentName("test.agent", "test.agent.TaskService");
    static final Signature PLATFORM_KEY = new Signature("0a0b0c");
    static final Signature OTHER_KEY = new Signature("0d0e0f");
    static final int SHELL_UID = 2000;

    TestApplication app;
    A1Bridge bridge;
    ContentProvider door;
    TestCloud cloud;
    Simulator robot;
    StubAgent agent;
    ServiceController<BridgeService> service;
    /** Opens when the test ends; calls that are to hang wait for it. */
    final CountDownLatch end = new CountDownLatch(1);

    /** Robolectric lacks this method. */
    @Implements(className = "android.app.ApplicationPackageManager", isInAndroidSdk = false)
    public static class Packages extends ShadowApplicationPackageManager {
        static volatile Signature agentKey;

        @Implementation
        protected boolean hasSigningCertificate(String name, byte[] digest, int type) throws Exception {
            return name.equals(AGENT.getPackageName()) && type == 1
                    && HexFormat.of().formatHex(digest).equals(sha256(agentKey));
        }
    }

    @Before
    public void setUp() throws Exception {
        app = (TestApplication) RuntimeEnvironment.getApplication();
        ReflectionHelpers.setStaticField(A1Bridge.class, "instance", null);
        bridge = A1Bridge.get(app);
        door = Robolectric.buildContentProvider(ServiceAdminProvider.class).create("robot.a1.bridge.admin").get();
        install("android", 1000, PLATFORM_KEY);
        installAgent(PLATFORM_KEY);
        cloud = new TestCloud(null);
        robot = new Simulator(200);
        agent = new StubAgent(robot);
    }

    @After
    public void tearDown() throws Exception {
        bridge.stop();
        settle();
        end.countDown();
        control().getLooper().quit();
        agent.die();
        robot.close();
        cloud.stop();
    }

    static String sha256(Signature key) throws Exception {
        return HexFormat.of().formatHex(MessageDigest.getInstance("SHA-256").digest(key.toByteArray()));
    }

    void installAgent(Signature key) {
        Packages.agentKey = key;
        install(AGENT.getPackageName(), StubAgent.UID, key);
    }

    /** Valid settings. They end inside the [android] table. */
    String settings() {
        return """
                device_id = "a1-test"
                state_dir = "state"
                [cloud]
                url = "ws://127.0.0.1:%d/bridge"
                token_file = "token"
                [device]
                endpoint = "binder"
                call_timeout_ms = 60000
                [android]
                agent_package = "test.agent"
                agent_service = ".TaskService"
                """.formatted(cloud.getPort());
    }

    Bundle adb(String command, String arg) {
        CallingUid.set(SHELL_UID);
        return door.call(command, arg, null);
    }

    /** Streams files in as scripts/deploy does, and returns the argument for "commit". */
    String upload(Map<String, String> files) throws Exception {
        adb("begin", null);
        List<String> sizes = new ArrayList<>();
        for (Map.Entry<String, String> file : files.entrySet()) {
            byte[] bytes = file.getValue().getBytes(UTF_8);
            CallingUid.set(SHELL_UID);
            try (OutputStream out = new ParcelFileDescriptor.AutoCloseOutputStream(
                    door.openFile(uri(file.getKey()), "w"))) {
                out.write(bytes);
            }
            sizes.add(file.getKey() + ":" + bytes.length);
        }
        return String.join(",", sizes);
    }

    static Uri uri(String name) {
        return Uri.parse("content://robot.a1.bridge.admin/" + name);
    }

    void provision(String settings, String token) throws Exception {
        provision(Map.of("bridge.toml", settings, "token", token));
    }

    void provision(Map<String, String> files) throws Exception {
        Bundle answer = adb("commit", upload(files));
        assertEquals(answer.getString("error"), "provisioned", answer.getString("ok"));
    }

    /** Puts another simulator behind the stub, before the bridge has connected. */
    void useRobot(int speed, String dialect) throws Exception {
        agent.die();
        robot.close();
        robot = new Simulator(speed, dialect);
        agent = new StubAgent(robot);
    }

    void startService() {
        service = Robolectric.buildService(BridgeService.class).create().startCommand(0, 1);
    }

    /** Provisions, starts, and lets DeviceAgent connect. */
    void boot() throws Exception {
        provision(settings(), "first-token\n");
        startService();
        connect(binding(0));
    }

    /** Waits for that call of bindService, and lets retry delays pass meanwhile. */
    ServiceConnection binding(int index) throws Exception {
        passTimeUntil("binding " + index, () -> app.bound.size() > index);
        return app.bound.get(index);
    }

    void connect(ServiceConnection binding) throws Exception {
        binding.onServiceConnected(AGENT, agent.binder);
        Wait.until("DeviceAgent to connect", () -> bridge.summary().deviceConnected);
    }

    void passTimeUntil(String what, Callable<Boolean> condition) throws Exception {
        Wait.until(what, () -> {
            settle();
            if (condition.call()) {
                return true;
            }
            ShadowSystemClock.advanceBy(Duration.ofMillis(250));
            shadowOf(Looper.getMainLooper()).idle();
            return false;
        });
    }

    /** Lets the control thread do all that is due. */
    void settle() {
        shadowOf(control().getLooper()).idle();
    }

    String dumpsys() {
        StringWriter text = new StringWriter();
        ReflectionHelpers.callInstanceMethod(service.get(), "dump",
                ClassParameter.from(java.io.FileDescriptor.class, null),
                ClassParameter.from(PrintWriter.class, new PrintWriter(text)),
                ClassParameter.from(String[].class, new String[0]));
        return text.toString();
    }

    void awaitDumpsys(String text) throws Exception {
        try {
            Wait.until("dumpsys to say: " + text, () -> dumpsys().contains(text));
        } catch (AssertionError e) {
            throw new AssertionError(e.getMessage() + "\n" + dumpsys(), e);
        }
    }

    static void hangUntil(CountDownLatch release) {
        try {
            release.await();
        } catch (InterruptedException e) {
            throw new AssertionError(e);
        }
    }

    private Handler control() {
        return ReflectionHelpers.getField(bridge, "control");
    }

    @SuppressWarnings("deprecation")
    private void install(String name, int uid, Signature key) {
        PackageInfo info = new PackageInfo();
        info.packageName = name;
        info.signatures = new Signature[] {key};
        info.applicationInfo = new ApplicationInfo();
        info.applicationInfo.packageName = name;
        info.applicationInfo.uid = uid;
        shadowOf(app.getPackageManager()).installPackage(info);
    }
}
