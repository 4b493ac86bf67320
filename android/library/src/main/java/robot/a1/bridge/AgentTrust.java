package robot.a1.bridge;

import android.content.pm.PackageManager;
import android.content.pm.Signature;
import java.security.GeneralSecurityException;
import java.security.SignatureException;

/** Decides whether the installed package is DeviceAgent, and not an app that took its name. */
final class AgentTrust {
    private AgentTrust() {
    }

    /** Returns the package's UID, or throws with a reason that an operator can act on. */
    @NewInAndroid9
    static int verifiedUid(PackageManager packages, AgentSettings agent) throws GeneralSecurityException {
        String name = agent.packageName;
        try {
            int uid = packages.getApplicationInfo(name, 0).uid;
            if (agent.certSha256.isEmpty()) {
                if (packages.checkSignatures("android", name) != PackageManager.SIGNATURE_MATCH) {
                    throw new SignatureException(
                            name + " lacks the platform's signature, and android.agent_cert_sha256 is not set");
                }
            } else if (!packages.hasSigningCertificate(name, fromHex(agent.certSha256),
                    PackageManager.CERT_INPUT_SHA256)) {
                throw new SignatureException(name + " has a signature other than android.agent_cert_sha256");
            }
            return uid;
        } catch (PackageManager.NameNotFoundException e) {
            throw new GeneralSecurityException(name + " is not installed", e);
        }
    }

    private static byte[] fromHex(String hex) {
        // Signature's constructor is the one public hex decoder in API 28.
        return new Signature(hex).toByteArray();
    }
}
