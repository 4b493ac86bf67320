package robot.a1.bridge;

/** Retry delays that double from half a second up to half a minute. */
final class Backoff {
    private static final long FIRST_MS = 500;
    private static final long LONGEST_MS = 30_000;

    private long nextMs = FIRST_MS;

    long next() {
        long delayMs = nextMs;
        nextMs = Math.min(nextMs * 2, LONGEST_MS);
        return delayMs;
    }

    void reset() {
        nextMs = FIRST_MS;
    }
}
