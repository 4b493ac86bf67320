package robot.a1.bridge;

import android.app.Application;
import android.content.ComponentName;
import android.content.Intent;
import android.content.ServiceConnection;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CopyOnWriteArrayList;

/** Leaves the system's side of a binding to the test, which can then end it in any way. */
public final class TestApplication extends Application {
    final List<ServiceConnection> bound = new CopyOnWriteArrayList<>();
    final List<ServiceConnection> unbound = new CopyOnWriteArrayList<>();
    volatile ComponentName target;
    volatile Callable<Boolean> bindResult = () -> true;

    @Override
    public boolean bindService(Intent service, ServiceConnection connection, int flags) {
        target = service.getComponent();
        bound.add(connection);
        try {
            return bindResult.call();
        } catch (Exception e) {
            throw (RuntimeException) e;
        }
    }

    @Override
    public void unbindService(ServiceConnection connection) {
        unbound.add(connection);
    }
}
