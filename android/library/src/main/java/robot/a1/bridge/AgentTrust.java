package robot.a1.bridge;

import android.content.pm.PackageManager;
import android.content.pm.Signature;
import android.os.Build;
import java.security.GeneralSecurityException;
import java.security.MessageDigest;
import java.security.SignatureException;

/** Decides whether the installed package is DeviceAgent, and not an app that took its name. */
final class AgentTrust {
    private AgentTrust() {
    }

    /** Returns the package's UID, or throws with a reason that an operator can act on. */
    static int verifiedUid(PackageManager packages, AgentSettings agent) throws GeneralSecurityException {
        String name = agent.packageName;
        try {
            int uid = packages.getApplicationInfo(name, 0).uid;
            if (agent.certSha256.isEmpty()) {
                if (packages.checkSignatures("android", name) != PackageManager.SIGNATURE_MATCH) {
                    throw new SignatureException(
                            name + " lacks the platform's signature, and android.agent_cert_sha256 is not set");
                }
            } else if (!signedWith(packages, name, fromHex(agent.certSha256))) {
                throw new SignatureException(name + " has a signature other than android.agent_cert_sha256");
            }
            return uid;
        } catch (PackageManager.NameNotFoundException e) {
            throw new GeneralSecurityException(name + " is not installed", e);
        }
    }

    @SuppressWarnings("deprecation") // Android 8 has only GET_SIGNATURES.
    private static boolean signedWith(PackageManager packages, String name, byte[] digest)
            throws PackageManager.NameNotFoundException, GeneralSecurityException {
        if (Build.VERSION.SDK_INT >= Build.VERSION_CODES.P) {
            return signedWithOrRotatedFrom(packages, name, digest);
        }
        Signature[] signers = packages.getPackageInfo(name, PackageManager.GET_SIGNATURES).signatures;
        return signers != null && signers.length == 1
                && MessageDigest.isEqual(digest, MessageDigest.getInstance("SHA-256").digest(signers[0].toByteArray()));
    }

    @AboveMinSdk
    private static boolean signedWithOrRotatedFrom(PackageManager packages, String name, byte[] digest) {
        return packages.hasSigningCertificate(name, digest, PackageManager.CERT_INPUT_SHA256);
    }

    private static byte[] fromHex(String hex) {
        // Signature's constructor is the one public hex decoder in API 26.
        return new Signature(hex).toByteArray();
    }
}
