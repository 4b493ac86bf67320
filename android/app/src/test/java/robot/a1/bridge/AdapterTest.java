package robot.a1.bridge;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertNotNull;
import static org.junit.Assert.assertTrue;

import android.os.Binder;
import android.os.IBinder;
import android.os.Process;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import org.junit.Test;

/** A DeviceAgent that has another interface, and a listener that gets lost. */
public final class AdapterTest extends OnRobot {
    private final List<String> story = new CopyOnWriteArrayList<>();

    /** A TaskManager with one entry point and one slot for a listener. It uses only the public interface. */
    private final class OwnAdapter implements TaskManagerAdapter {
        private final SimulatorPort port;
        private volatile Callbacks slot;

        OwnAdapter(int senderUid) throws Exception {
            port = new SimulatorPort(robot.port, (kind, json) -> {
                Callbacks target = slot;
                CallingUid.set(senderUid);
                if (target != null && kind.equals("event")) {
                    target.onTaskEvent(json);
                }
            });
        }

        @Override
        public boolean register(Callbacks callbacks) {
            story.add("register");
            slot = callbacks;
            return true;
        }

        /** As a oneway call may, it takes effect late. */
        @Override
        public void unregister() {
            CompletableFuture.delayedExecutor(300, TimeUnit.MILLISECONDS).execute(() -> {
                slot = null;
                story.add("unregistered");
            });
        }

        @Override
        public String call(String name, String args) {
            return port.call(name, args);
        }
    }

    @Test
    public void walkthrough2RunsThroughACustomAdapterInAnotherDialect() throws Exception {
        useRobot(200, "sources");
        String catalog = Files.readString(Path.of(System.getProperty("a1.root"), "examples/catalogs/sources.toml"));
        OwnAdapter adapter = new OwnAdapter(StubAgent.UID);
        IBinder service = new Binder();
        bridge.useAdapter(binder -> binder == service ? adapter : null);
        provision(Map.of("bridge.toml", "catalog = \"site.toml\"\n" + settings(), "token", "t", "site.toml", catalog));
        startService();
        binding(0).onServiceConnected(AGENT, service);

        runWalkthrough2();
        assertEquals(List.of(), agent.calls);
        adapter.port.close();
    }

    @Test
    public void aHostInDeviceAgentsOwnProcessBindsNothing() throws Exception {
        provision(inProcess(), "token");
        startService();
        awaitDumpsys("has not called A1Bridge.useInProcess");
        OwnAdapter adapter = new OwnAdapter(Process.myUid());
        bridge.useInProcess(adapter);
        Wait.until("DeviceAgent", () -> bridge.summary().deviceConnected);

        runWalkthrough2();
        assertEquals(List.of(), app.bound);
        adapter.port.close();
    }

    @Test
    public void anUnregistrationThatArrivesLateIsMadeGood() throws Exception {
        OwnAdapter adapter = new OwnAdapter(Process.myUid());
        bridge.useInProcess(adapter);
        provision(inProcess(), "token");
        startService();
        Wait.until("DeviceAgent", () -> bridge.summary().deviceConnected);
        provision(inProcess(), "another-token");

        Wait.until("a registration after it", () -> story.contains("unregistered")
                && story.lastIndexOf("register") > story.indexOf("unregistered"));
        assertNotNull(adapter.slot);
        adapter.port.close();
    }

    @Test
    public void theNextRegistrationWaitsForTheUnregistration() throws Exception {
        boot();
        CountDownLatch release = new CountDownLatch(1);
        agent.before = (name, args) -> {
            if (name.equals("unregisterListener")) {
                hangUntil(release);
                story.add(name);
            } else if (name.equals("registerListener")) {
                story.add(name);
            }
        };
        provision(settings(), "another-token");
        binding(1).onServiceConnected(AGENT, agent.binder);
        awaitDumpsys("accept the listener");
        release.countDown();
        Wait.until("DeviceAgent", () -> bridge.summary().deviceConnected);
        assertEquals(List.of("unregisterListener", "registerListener"), story.subList(0, 2));
    }

    @Test
    public void aListenerThatDeviceAgentDroppedIsRegisteredAgain() throws Exception {
        boot();
        cloud.send(Plans.chain("first", Plans.move("거실")));
        cloud.await("first", "WORKFLOW_COMPLETED");
        // Past the second registration that follows an earlier connection.
        Thread.sleep(1_200);
        agent.listener = null;
        cloud.send(Plans.chain("wf", Plans.move("안방")));
        cloud.await("wf", "WORKFLOW_COMPLETED");
        Wait.until("the listener", () -> agent.listener != null);
    }

    private String inProcess() {
        return settings().replaceAll("agent_.*\n", "") + "in_process = true\n";
    }

    private void runWalkthrough2() throws Exception {
        cloud.send(Plans.walkthrough("wf"));
        cloud.await("wf", "WORKFLOW_COMPLETED");
        assertEquals(List.of("COMPLETED step_1", "COMPLETED step_2", "COMPLETED step_3"),
                cloud.story("wf").stream().filter(line -> line.startsWith("COMPLETED")).toList());
        assertEquals("finished", cloud.await("wf", "COMPLETED step_2").getJSONObject("result").getString("outcome"));
        assertTrue(robot.count("arrived") >= 2);
    }
}
