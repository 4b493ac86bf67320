package robot.a1.bridge;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.net.Socket;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.BiConsumer;
import org.json.JSONException;
import org.json.JSONObject;

/** The simulator's JSON Lines, as blocking calls. */
final class SimulatorPort implements DeviceSession.Port {
    private final Socket socket;
    private final AtomicLong ids = new AtomicLong();
    private final Map<Long, CompletableFuture<String>> waiting = new ConcurrentHashMap<>();

    /** {@code pushes} gets "event" or "context", and its JSON. */
    SimulatorPort(int port, BiConsumer<String, String> pushes) throws IOException {
        socket = new Socket("127.0.0.1", port);
        socket.setTcpNoDelay(true);
        Thread reader = new Thread(() -> read(pushes));
        reader.setDaemon(true);
        reader.start();
    }

    @Override
    public String call(String name, String args) {
        long id = ids.incrementAndGet();
        CompletableFuture<String> answer = new CompletableFuture<>();
        waiting.put(id, answer);
        try {
            synchronized (socket) {
                socket.getOutputStream().write(
                        ("{\"id\":" + id + ",\"call\":\"" + name + "\",\"args\":" + args + "}\n").getBytes(UTF_8));
            }
        } catch (IOException e) {
            return null;
        }
        return answer.join();
    }

    void close() throws IOException {
        socket.close();
    }

    private void read(BiConsumer<String, String> pushes) {
        try (BufferedReader lines = new BufferedReader(new InputStreamReader(socket.getInputStream(), UTF_8))) {
            for (String line = lines.readLine(); line != null; line = lines.readLine()) {
                // Pushes are cut out, not parsed: an emulated JVM could not keep up with them.
                if (line.startsWith("{\"context\":") || line.startsWith("{\"event\":")) {
                    int colon = line.indexOf(':');
                    pushes.accept(line.substring(2, colon - 1), line.substring(colon + 1, line.length() - 1));
                } else {
                    JSONObject message = new JSONObject(line);
                    waiting.remove(((Number) message.remove("id")).longValue()).complete(message.toString());
                }
            }
        } catch (IOException | JSONException e) {
            if (!socket.isClosed()) {
                throw new AssertionError(e);
            }
        } finally {
            waiting.values().forEach(answer -> answer.complete(null));
        }
    }
}
