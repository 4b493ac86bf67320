package robot.a1.bridge;

import android.content.ContentProvider;
import android.content.ContentValues;
import android.database.Cursor;
import android.net.Uri;
import android.os.Binder;
import android.os.Bundle;
import android.os.ParcelFileDescriptor;
import java.io.File;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.json.JSONArray;

/**
 * The bridge's only door, and it opens to adb alone. scripts/deploy is its client.
 *
 * <p>{@code content write} streams a file from standard input, so no secret is on a command line, and
 * none can be read back: {@code content read} gives only recordings. {@code content call} runs
 * a command and answers with one string, under the key "ok" or "error".
 */
public class AdminProvider extends ContentProvider {
    private static final int ROOT_UID = 0;
    private static final int SHELL_UID = 2000;

    @Override
    public final boolean onCreate() {
        return true;
    }

    @Override
    public final ParcelFileDescriptor openFile(Uri uri, String mode) throws FileNotFoundException {
        requireAdb();
        List<String> path = uri.getPathSegments();
        if ("r".equals(mode) && path.size() == 2 && "recordings".equals(path.get(0))) {
            return ParcelFileDescriptor.open(recording(path.get(1)), ParcelFileDescriptor.MODE_READ_ONLY);
        }
        if (!"w".equals(mode) || path.size() != 1) {
            throw new FileNotFoundException("only NAME for writing, and recordings/NAME for reading");
        }
        try {
            return ParcelFileDescriptor.open(bridge().provisioning().stagedFile(uri.getLastPathSegment()),
                    ParcelFileDescriptor.MODE_WRITE_ONLY | ParcelFileDescriptor.MODE_CREATE
                    | ParcelFileDescriptor.MODE_TRUNCATE);
        } catch (IOException e) {
            throw new FileNotFoundException(e.getMessage());
        }
    }

    @Override
    public final Bundle call(String method, String arg, Bundle extras) {
        requireAdb();
        Bundle answer = new Bundle();
        long caller = Binder.clearCallingIdentity();
        try {
            answer.putString("ok", command(method, arg == null ? "" : arg));
        } catch (IOException | IllegalStateException e) {
            answer.putString("error", e.getMessage());
        } catch (LinkageError e) {
            answer.putString("error", "the native library does not load: " + e);
        } finally {
            Binder.restoreCallingIdentity(caller);
        }
        return answer;
    }

    /** Runs one command for adb, and returns the text to show. */
    protected String command(String name, String arg) throws IOException {
        switch (name) {
            case "begin":
                bridge().provisioning().begin();
                return "ready";
            case "commit":
                bridge().provisioning().commit(arg);
                bridge().reload();
                return "provisioned";
            case "status":
                return bridge().status();
            case "probe":
                return bridge().core().probe(null);
            case "probe-active":
                return bridge().core().probe("{\"rooms\":" + new JSONArray(decoded(arg)) + "}");
            case "recordings":
                return listRecordings();
            case "say":
                return say(decoded(arg));
            case "halt":
                bridge().halt();
                return "the robot has stopped, and no workflow is left";
            default:
                throw new IOException("this app has no command '" + name + "'");
        }
    }

    @Override
    public final Cursor query(Uri uri, String[] columns, String where, String[] args, String order) {
        throw new UnsupportedOperationException();
    }

    @Override
    public final String getType(Uri uri) {
        return null;
    }

    @Override
    public final Uri insert(Uri uri, ContentValues values) {
        throw new UnsupportedOperationException();
    }

    @Override
    public final int delete(Uri uri, String where, String[] args) {
        throw new UnsupportedOperationException();
    }

    @Override
    public final int update(Uri uri, ContentValues values, String where, String[] args) {
        throw new UnsupportedOperationException();
    }

    /** NAME:BYTES of each, followed by a comma; adb does not report a transfer that broke off. */
    private String listRecordings() {
        StringBuilder list = new StringBuilder();
        for (String path : bridge().recordings(true)) {
            File file = new File(path);
            list.append(file.getName()).append(':').append(file.length()).append(',');
        }
        return list.toString();
    }

    /** The name is only compared with those of the recordings, so it cannot lead to another file. */
    private File recording(String name) throws FileNotFoundException {
        for (String path : bridge().recordings(false)) {
            if (new File(path).getName().equals(name)) {
                return new File(path);
            }
        }
        throw new FileNotFoundException("there is no such recording");
    }

    /** The utterance, and then the speaker's id if there is one. */
    private String say(List<String> words) throws IOException {
        if (words.isEmpty()) {
            throw new IOException("say needs an utterance");
        }
        final CompletableFuture<String> answer = new CompletableFuture<>();
        Speaker speaker = words.size() > 1 ? Speaker.identified(words.get(1), Double.NaN) : null;
        bridge().turn(words.get(0), speaker, new TurnOutcome.Callback() {
            @Override
            public void onOutcome(TurnOutcome outcome) {
                answer.complete(outcome.json);
            }
        });
        return answer.join();
    }

    /** Texts come in Base64, each followed by a comma, since the device's shell parses the argument. */
    private static List<String> decoded(String arg) throws IOException {
        List<String> texts = new ArrayList<>();
        try {
            for (String text : arg.isEmpty() ? new String[0] : arg.split(",")) {
                texts.add(new String(Base64.getDecoder().decode(text), StandardCharsets.UTF_8));
            }
        } catch (IllegalArgumentException e) {
            throw new IOException("an argument is not in Base64", e);
        }
        return texts;
    }

    private A1Bridge bridge() {
        return A1Bridge.get(getContext());
    }

    /** The manifest demands DUMP, but an app can be granted that. */
    private static void requireAdb() {
        int uid = Binder.getCallingUid();
        if (uid != SHELL_UID && uid != ROOT_UID) {
            throw new SecurityException("only adb may use the bridge, not UID " + uid);
        }
    }
}
