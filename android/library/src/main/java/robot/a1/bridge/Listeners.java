package robot.a1.bridge;

import android.util.Log;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;

/** The app's listeners, each with its executor. Any thread may call it. */
final class Listeners {
    private final Map<A1Bridge.Listener, Executor> all = new ConcurrentHashMap<>();

    void add(Executor executor, A1Bridge.Listener listener) {
        all.put(listener, executor);
    }

    void remove(A1Bridge.Listener listener) {
        all.remove(listener);
    }

    /** One of the two is null. */
    void tellAll(String event, Summary change) {
        for (A1Bridge.Listener listener : all.keySet()) {
            tell(listener, event, change);
        }
    }

    void tell(final A1Bridge.Listener listener, final String event, final Summary change) {
        Executor executor = all.get(listener);
        if (executor == null) {
            return;
        }
        try {
            executor.execute(new Runnable() {
                @Override
                public void run() {
                    if (!all.containsKey(listener)) {
                        return;
                    }
                    if (event != null) {
                        listener.onEvent(event);
                    } else {
                        listener.onChange(change);
                    }
                }
            });
        } catch (RuntimeException e) {
            Log.w(Logs.TAG, "A listener or its executor threw " + e.getClass().getName());
        }
    }
}
