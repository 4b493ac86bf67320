package robot.a1.bridge;

import android.util.Log;
import java.io.File;
import java.io.IOException;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.StandardCopyOption;
import java.nio.file.StandardOpenOption;
import java.util.Arrays;
import java.util.Set;
import java.util.TreeSet;
import java.util.regex.Pattern;

/**
 * The settings, token and certificates on disk.
 *
 * <p>A new set is gathered in {@code staged}, checked, and renamed to the next {@code settings-N}.
 * The highest N is in force, so a power cut leaves the old set or the new one, never a mixture.
 */
final class Provisioning {
    private static final String SETTINGS_FILE = "bridge.toml";
    private static final String GENERATION = "settings-";
    private static final Pattern FILE_NAME = Pattern.compile("[A-Za-z0-9_][A-Za-z0-9._-]*");

    private final File root;
    private final File staged;

    Provisioning(File root) {
        this.root = root;
        this.staged = new File(root, "staged");
    }

    /** The settings file in force, or null before the first provisioning. */
    synchronized File settings() {
        int newest = newestGeneration();
        return newest == 0 ? null : new File(new File(root, GENERATION + newest), SETTINGS_FILE);
    }

    synchronized void begin() throws IOException {
        delete(staged);
        Files.createDirectories(staged.toPath());
    }

    File stagedFile(String name) throws IOException {
        if (!FILE_NAME.matcher(name).matches()) {
            throw new IOException("a file's name may hold only letters, digits, '.', '_' and '-'");
        }
        return new File(staged, name);
    }

    /**
     * Puts the staged files in force if they are whole and valid, and discards them otherwise.
     *
     * @param sent NAME:BYTES of each file, comma-separated; adb does not report a transfer that broke off
     */
    synchronized void commit(String sent) throws IOException {
        try {
            Set<String> received = new TreeSet<>();
            for (File file : children(staged)) {
                received.add(file.getName() + ":" + file.length());
                sync(file);
            }
            if (!received.equals(new TreeSet<>(Arrays.asList(sent.split(","))))) {
                throw new IOException("the transfer is incomplete: sent " + sent + ", received " + received);
            }
            Core.verify(new File(staged, SETTINGS_FILE));
            syncDirectory(staged);
            File next = new File(root, GENERATION + (newestGeneration() + 1));
            Files.move(staged.toPath(), next.toPath(), StandardCopyOption.ATOMIC_MOVE);
            syncDirectory(root);
        } finally {
            delete(staged);
        }
    }

    /** Removes the sets that {@code inUse} replaced, with their tokens. */
    synchronized void removeOlderThan(File inUse) throws IOException {
        int kept = generation(inUse.getParentFile());
        for (File child : children(root)) {
            if (generation(child) > 0 && generation(child) < kept) {
                delete(child);
            }
        }
    }

    private int newestGeneration() {
        int newest = 0;
        for (File child : children(root)) {
            newest = Math.max(newest, generation(child));
        }
        return newest;
    }

    private static int generation(File directory) {
        String name = directory.getName();
        return name.matches(GENERATION + "[0-9]{1,9}") ? Integer.parseInt(name.substring(GENERATION.length())) : 0;
    }

    private static File[] children(File directory) {
        File[] children = directory.listFiles();
        return children == null ? new File[0] : children;
    }

    private static void delete(File directory) throws IOException {
        for (File file : children(directory)) {
            Files.delete(file.toPath());
        }
        Files.deleteIfExists(directory.toPath());
    }

    private static void sync(File file) throws IOException {
        try (FileChannel channel = FileChannel.open(file.toPath(), StandardOpenOption.READ)) {
            channel.force(true);
        }
    }

    private static void syncDirectory(File directory) {
        try {
            sync(directory);
        } catch (IOException e) {
            // Java does not promise that a directory can be opened; the rename is atomic all the same.
            Log.w(Logs.TAG, "Could not sync " + directory, e);
        }
    }
}
