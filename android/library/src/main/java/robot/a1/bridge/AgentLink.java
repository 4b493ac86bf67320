package robot.a1.bridge;

/** Keeps the core connected to DeviceAgent. Both methods run on the control thread. */
interface AgentLink {
    void open();

    void close();
}
