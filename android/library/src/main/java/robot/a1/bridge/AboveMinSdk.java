package robot.a1.bridge;

/** Exempts a method from the check against the public API of Android 8. Its caller tests SDK_INT. */
@interface AboveMinSdk {
}
