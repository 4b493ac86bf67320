package robot.a1.bridge;

/** What the settings say of Android: where DeviceAgent is, who signs it, and whether to stay awake. */
final class AgentSettings {
    /** Where the TaskManager is. */
    enum Place { SERVICE, IN_PROCESS, SOCKET }

    final boolean staysAwake;
    final Place place;
    final String packageName;
    final String serviceClass;
    /** 64 hex digits, or empty to demand the platform's signature. */
    final String certSha256;

    /** As {@link Native#verify} gives them. */
    AgentSettings(String[] fields) {
        staysAwake = Boolean.parseBoolean(fields[0]);
        place = Place.valueOf(fields[1]);
        packageName = fields[2];
        serviceClass = fields[3];
        certSha256 = fields[4];
    }
}
