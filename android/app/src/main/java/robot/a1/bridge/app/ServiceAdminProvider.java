package robot.a1.bridge.app;

import java.io.IOException;
import robot.a1.bridge.AdminProvider;

/** Adds start and stop to adb's commands, so that the service need not be exported. */
public final class ServiceAdminProvider extends AdminProvider {
    @Override
    protected String command(String name, String arg) throws IOException {
        switch (name) {
            case "start":
                getContext().startForegroundService(BridgeService.intent(getContext()));
                return "started";
            case "stop":
                getContext().stopService(BridgeService.intent(getContext()));
                return "stopped; a task that runs goes on, and 'halt' stops the robot";
            default:
                return super.command(name, arg);
        }
    }
}
