package robot.a1.bridge;

import java.io.File;

/** Runs in the arm64 JVM: the shipped library and the Android-free classes, until standard input ends. */
public final class Arm64Guest {
    private Arm64Guest() {
    }

    /** Arguments: the settings file and the simulator's port. */
    public static void main(String[] args) throws Exception {
        File settings = new File(args[0]);
        Core.verify(settings);
        Core core = new Core(settings, settings.getParentFile(), "1", new Core.Observer() {
            @Override
            public void onEvent(String event) {
            }

            @Override
            public void onSpeech(long ticket, String outcome) {
            }

            @Override
            public void onChange(Summary summary) {
            }

            @Override
            public void onDeadline(long inMs) {
            }

            @Override
            public void onFailure(String reason) {
                System.out.println("failed: " + reason);
            }
        });
        DeviceSession session = core.connect();
        session.serve(new SimulatorPort(Integer.parseInt(args[1]), (kind, json) -> {
            if (kind.equals("event")) {
                session.event(json);
            } else {
                session.context(json);
            }
        }));
        System.in.readAllBytes();
        System.out.println(core.status());
        System.out.println("stopped in time: " + core.stop() + ", on " + System.getProperty("os.arch"));
    }
}
