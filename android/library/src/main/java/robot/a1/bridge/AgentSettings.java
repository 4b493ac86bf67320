package robot.a1.bridge;

/** The {@code [android]} table of the settings: which service DeviceAgent is, and who signs it. */
final class AgentSettings {
    final String packageName;
    final String serviceClass;
    /** 64 hex digits, or empty to demand the platform's signature. */
    final String certSha256;

    AgentSettings(String packageName, String serviceClass, String certSha256) {
        this.packageName = packageName;
        this.serviceClass = serviceClass;
        this.certSha256 = certSha256;
    }
}
