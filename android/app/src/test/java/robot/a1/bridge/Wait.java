package robot.a1.bridge;

import java.util.concurrent.Callable;
import java.util.concurrent.TimeUnit;

/** Waits for other threads. The limit is only there to end a test that has failed. */
final class Wait {
    static final long LIMIT_SECONDS = 90;

    private Wait() {
    }

    static void until(String what, Callable<Boolean> condition) throws Exception {
        long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(Long.getLong("a1.wait", LIMIT_SECONDS));
        while (!condition.call()) {
            if (System.nanoTime() > deadline) {
                throw new AssertionError("gave up waiting for " + what);
            }
            Thread.sleep(5);
        }
    }
}
