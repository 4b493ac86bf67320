package robot.a1.bridge;

/** Exempts a method from the check against Android's public API, whose list is that of Android 8. */
@interface NewInAndroid9 {
}
