package robot.a1.bridge;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.json.JSONException;
import org.json.JSONObject;

/** The project's TaskManager simulator, as a process. */
final class Simulator {
    final int port;
    private final Process process;
    private final List<String> journal = new CopyOnWriteArrayList<>();

    Simulator(int speed) throws IOException, JSONException {
        this(speed, "assumed");
    }

    Simulator(int speed, String dialect) throws IOException, JSONException {
        process = new ProcessBuilder(System.getProperty("a1.cli"), "sim", "--listen", "tcp:127.0.0.1:0",
                "--speed", Integer.toString(speed), "--dialect", dialect, "--json")
                .redirectError(ProcessBuilder.Redirect.INHERIT).start();
        BufferedReader output = process.inputReader(UTF_8);
        String address = new JSONObject(output.readLine()).getString("listening");
        port = Integer.parseInt(address.substring(address.lastIndexOf(':') + 1));
        Thread reader = new Thread(() -> output.lines().forEach(journal::add));
        reader.setDaemon(true);
        reader.start();
    }

    /** Makes the next task of a method start and then do nothing, so that a test can act in mid-step. */
    void holdNext(String method) throws Exception {
        happen("{\"do\":\"hang_next\",\"method\":\"" + method + "\"}");
    }

    void happen(String json) throws Exception {
        long before = count("happened");
        process.getOutputStream().write((json + "\n").getBytes(UTF_8));
        process.getOutputStream().flush();
        Wait.until("the simulator to take a happening", () -> count("happened") > before);
    }

    /** How often the robot really did something. */
    long count(String did) {
        return journal.stream().filter(line -> line.contains("\"did\":\"" + did + "\"")).count();
    }

    void close() throws InterruptedException {
        process.toHandle().destroy();
        process.waitFor();
    }
}
