# shellcheck shell=bash
# Runs the Java shell and the host build of the library on a desktop JVM. Needs tools.sh and java.sh.

TEST_BUILD=$OUT/test
CARGO_OUT=${CARGO_TARGET_DIR:-$ROOT/target}

# After build_java. Sets TEST_CLASSPATH.
build_java_tests() {
    maven_jars packaging testing
    local android=("$TOOLS"/packaging/android-all-*.jar)
    TEST_CLASSPATH="$TEST_BUILD/classes:$BUILD/classes:$TOOLS/testing/*:${android[0]}"
    rm -rf "$TEST_BUILD"
    "$ROOT/scripts/android/androidx-stubs" "$TEST_BUILD/androidx"
    compile_java "$TEST_BUILD/classes" "$TEST_BUILD/androidx" -cp "$TEST_CLASSPATH"
    # The tests' DeviceAgent is what aidl generates, which checks the transactions that the library writes itself.
    use_android_tools
    [[ -n $SDK_TOOLS ]] || debian_programs aidl
    local file
    for file in "$ROOT"/android/aidl/robot/a1/deviceagent/*.aidl; do
        android_tool aidl "-I$ROOT/android/aidl" "-o$TEST_BUILD/aidl" "$file"
    done
    compile_java "$TEST_BUILD/classes" "$TEST_BUILD/aidl" -cp "$TEST_CLASSPATH" -nowarn
    # Some of them run on Debian's arm64 JVM, which is Java 17.
    compile_java "$TEST_BUILD/classes" "$ROOT/android/app/src/test" --release 17 -g -cp "$TEST_CLASSPATH" \
        -Xlint:all,-classfile,-path -Werror
    mkdir -p "$TEST_BUILD/classes/com/android/tools" "$TEST_BUILD/tmp"
    cat >"$TEST_BUILD/classes/com/android/tools/test_config.properties" <<PROPERTIES
android_merged_manifest=$APP/AndroidManifest.xml
android_resource_apk=$BUILD/resources.apk
android_custom_package=robot.a1.bridge
PROPERTIES
}

# junit SDK CARGO_PROFILE_DIR 'CLASS...' JVM_OPTION...
# One JVM runs one SDK, since a library can be loaded by only one class loader.
junit() {
    local classes
    read -ra classes <<<"$3"
    maven_jars "android-$1"
    java -XX:+UseSerialGC --enable-native-access=ALL-UNNAMED -cp "$TEST_CLASSPATH" "-Djava.io.tmpdir=$TEST_BUILD/tmp" \
        "-Djava.library.path=$CARGO_OUT/$2" "-Da1.root=$ROOT" "-Da1.cli=$CARGO_OUT/debug/a1-bridge" \
        --add-opens=java.base/{java.io,java.lang,jdk.internal.access}=ALL-UNNAMED \
        -Drobolectric.offline=true "-Drobolectric.dependency.dir=$TOOLS/android-$1" "-Drobolectric.enabledSdks=$1" \
        -Drobolectric.conscryptMode=OFF -Drobolectric.graphicsMode=LEGACY -Drobolectric.sqliteMode=LEGACY \
        "${@:4}" org.junit.runner.JUnitCore "${classes[@]/#/robot.a1.bridge.}"
}
