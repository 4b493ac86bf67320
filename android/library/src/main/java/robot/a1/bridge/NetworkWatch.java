package robot.a1.bridge;

import android.net.ConnectivityManager;
import android.net.Network;

/** Tells the core when the default network changes, since a socket on the old one only falls silent. */
final class NetworkWatch extends ConnectivityManager.NetworkCallback {
    private final ConnectivityManager connectivity;
    private final Core core;
    private volatile Network current;

    NetworkWatch(ConnectivityManager connectivity, Core core) {
        this.connectivity = connectivity;
        this.core = core;
        // Registering reports the present network, which is no change.
        current = connectivity.getActiveNetwork();
        connectivity.registerDefaultNetworkCallback(this);
    }

    void close() {
        connectivity.unregisterNetworkCallback(this);
    }

    @Override
    public void onAvailable(Network network) {
        if (!network.equals(current)) {
            current = network;
            core.networkChanged();
        }
    }

    @Override
    public void onLost(Network network) {
        if (network.equals(current)) {
            current = null;
            core.networkChanged();
        }
    }
}
