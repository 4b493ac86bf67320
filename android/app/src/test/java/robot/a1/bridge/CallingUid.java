package robot.a1.bridge;

import android.os.Binder;
import org.robolectric.annotation.Implementation;
import org.robolectric.annotation.Implements;
import org.robolectric.shadows.ShadowBinder;

/** Binder's caller belongs to a thread. Robolectric has one for all, which adb and DeviceAgent would race for. */
@Implements(Binder.class)
public class CallingUid extends ShadowBinder {
    private static final ThreadLocal<Integer> UID = ThreadLocal.withInitial(android.os.Process::myUid);

    static void set(int uid) {
        UID.set(uid);
    }

    @Implementation
    protected static int getCallingUid() {
        return UID.get();
    }
}
