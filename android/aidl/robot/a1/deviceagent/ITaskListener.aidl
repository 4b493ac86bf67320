package robot.a1.deviceagent;

/** One-way, so that a slow bridge never holds DeviceAgent up. Each argument is one JSON object. */
oneway interface ITaskListener {
    void onTaskEvent(String event) = 0;
    void onContext(String context) = 1;
}
