package robot.a1.bridge;

import static org.junit.Assert.assertEquals;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.List;
import org.junit.Test;

/** Starting and stopping in one process leaves nothing behind. */
public final class LeakTest extends OnRobot {
    @Test
    public void aHundredStartsAndStopsLeakNoThreadOrDescriptor() throws Exception {
        provision(settings(), "token");
        cycle(0);
        Wait.until("the cloud to hang up", () -> cloud.getConnections().isEmpty());
        int threads = threads().size();
        int descriptors = descriptors();

        for (int i = 1; i <= 100; i++) {
            cycle(i);
        }
        try {
            Wait.until("leftovers to end", () -> threads().size() <= threads && descriptors() <= descriptors);
        } catch (AssertionError e) {
            throw new AssertionError(descriptors + " descriptors became " + descriptors() + ", and " + threads
                    + " threads became " + threads(), e);
        }
        assertEquals(app.bound, app.unbound);
    }

    private void cycle(int index) throws Exception {
        startService();
        connect(binding(index));
        Wait.until("the cloud", () -> bridge.summary().cloudConnected);
        service.destroy();
        settle();
    }

    private static int descriptors() {
        return new File("/proc/self/fd").list().length;
    }

    /** The kernel's list, which has Rust's threads too, less those that the JVM adds as it likes. */
    private static List<String> threads() {
        List<String> names = new ArrayList<>();
        for (File task : new File("/proc/self/task").listFiles()) {
            try {
                names.add(Files.readString(new File(task, "comm").toPath()).trim());
            } catch (IOException e) {
                continue; // It ended meanwhile.
            }
        }
        names.removeIf(name -> name.matches("(C[12] Compiler|GC Thread|G1 ).*"));
        return names;
    }
}
