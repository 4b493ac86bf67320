package robot.a1.bridge;

import java.net.InetSocketAddress;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.LinkedBlockingQueue;
import javax.net.ssl.SSLContext;
import org.java_websocket.WebSocket;
import org.java_websocket.handshake.ClientHandshake;
import org.java_websocket.server.DefaultSSLWebSocketServerFactory;
import org.java_websocket.server.WebSocketServer;
import org.json.JSONArray;
import org.json.JSONException;
import org.json.JSONObject;

/** A cloud on loopback that records and acknowledges. */
final class TestCloud extends WebSocketServer {
    /** The Authorization header of each connection. */
    final List<String> logins = new CopyOnWriteArrayList<>();
    final BlockingQueue<JSONObject> turns = new LinkedBlockingQueue<>();
    volatile long configVersion;
    private final List<JSONObject> events = new CopyOnWriteArrayList<>();
    private volatile WebSocket bridge;
    private volatile boolean listening;

    /** With a null {@code tls} it speaks plain ws. */
    TestCloud(SSLContext tls) throws Exception {
        super(new InetSocketAddress("127.0.0.1", 0), 1);
        if (tls != null) {
            setWebSocketFactory(new DefaultSSLWebSocketServerFactory(tls));
        }
        setTcpNoDelay(true);
        setDaemon(true);
        start();
        Wait.until("the cloud to listen", () -> listening);
    }

    void send(String message) throws Exception {
        Wait.until("the bridge's hello", () -> bridge != null && bridge.isOpen());
        bridge.send(message);
    }

    /** A workflow's events, each once, as "EVENT step" or "EVENT". */
    List<String> story(String workflow) {
        return events.stream().filter(event -> event.optString("cloud_workflow_id").equals(workflow))
                .map(TestCloud::headline).toList();
    }

    JSONObject await(String workflow, String headline) throws Exception {
        try {
            Wait.until(headline, () -> story(workflow).contains(headline));
        } catch (AssertionError e) {
            throw new AssertionError(e.getMessage() + "; the cloud has " + events, e);
        }
        return events.stream().filter(event -> event.optString("cloud_workflow_id").equals(workflow)
                && headline(event).equals(headline)).findFirst().orElseThrow();
    }

    @Override
    public void onOpen(WebSocket socket, ClientHandshake handshake) {
        logins.add(handshake.getFieldValue("Authorization"));
    }

    @Override
    public void onMessage(WebSocket socket, String text) {
        try {
            JSONObject message = new JSONObject(text);
            String type = message.getString("type");
            if (type.equals("hello")) {
                bridge = socket;
                configVersion = message.getLong("config_version");
            } else if (type.equals("turn")) {
                turns.add(message);
            } else if (message.has("event_fingerprint")) {
                String fingerprint = message.getString("event_fingerprint");
                if (events.stream().noneMatch(seen -> seen.optString("event_fingerprint").equals(fingerprint))) {
                    events.add(message);
                }
                socket.send(new JSONObject().put("type", "ack")
                        .put("event_fingerprints", new JSONArray().put(fingerprint)).toString());
            } else if (type.equals("receipt") && message.getString("status").equals("rejected")) {
                System.err.println("The bridge rejected a command: " + text);
            }
        } catch (JSONException e) {
            throw new AssertionError(text, e);
        }
    }

    @Override
    public void onStart() {
        listening = true;
    }

    @Override
    public void onClose(WebSocket socket, int code, String reason, boolean remote) {
    }

    @Override
    public void onError(WebSocket socket, Exception error) {
    }

    private static String headline(JSONObject event) {
        return (event.optString("eventName") + " " + event.optString("cloud_step_id")).trim();
    }
}
