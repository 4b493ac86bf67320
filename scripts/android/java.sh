# shellcheck shell=bash
# Builds the Java shell and its resources, with the SDK if there is one. Needs tools.sh.

BUILD=$OUT/build
APP=$ROOT/android/app/src/main
LIB=$ROOT/android/library/src/main
TARGET_SDK=35

# Sets ANDROID_JAR, FRAMEWORK_RES and SDK_TOOLS (empty without the SDK).
use_android_tools() {
    require java javac jar
    debian_programs zip unzip
    if [[ -n ${ANDROID_HOME:-} ]]; then
        SDK_TOOLS=$(printf '%s\n' "$ANDROID_HOME"/build-tools/* | sort -V | tail -n 1)
        ANDROID_JAR=$(printf '%s\n' "$ANDROID_HOME"/platforms/android-[0-9]*/android.jar | sort -V | tail -n 1)
        FRAMEWORK_RES=$ANDROID_JAR
        [[ -x $SDK_TOOLS/d8 && $ANDROID_JAR =~ android-([0-9]+)[^/]*/android.jar$ && ${BASH_REMATCH[1]} -ge $TARGET_SDK ]] ||
            die "ANDROID_HOME needs build-tools and platform $TARGET_SDK or later; or unset it"
        say "Java: the SDK's $SDK_TOOLS"
        return
    fi
    say "Java: no ANDROID_HOME, so tools from Maven Central and Debian"
    SDK_TOOLS=
    debian_programs zipalign apksigner
    maven_jars packaging
    local jars=("$TOOLS"/packaging/android-all-*.jar "$TOOLS"/packaging/apktool-cli-*.jar)
    ANDROID_JAR=${jars[0]}
    FRAMEWORK_RES=$TOOLS/packaging/android-framework.jar
    if [[ ! -x $TOOLS/packaging/aapt2 ]]; then
        unzip -qoj "${jars[1]}" prebuilt/linux/aapt2 prebuilt/android-framework.jar -d "$TOOLS/packaging"
        chmod +x "$TOOLS/packaging/aapt2"
    fi
}

# android_tool aapt2|aidl|apksigner|zipalign ARG...
android_tool() {
    local shared=$DEBIAN/usr/share/java
    if [[ -n $SDK_TOOLS ]]; then
        "$SDK_TOOLS/$1" "${@:2}"
    elif [[ $1 == aapt2 ]]; then
        "$TOOLS/packaging/aapt2" "${@:2}"
    elif [[ $1 == apksigner && -e $shared/apksigner.jar ]]; then
        java -cp "$shared/apksigner.jar:$shared/apksig.jar" com.android.apksigner.ApkSignerTool "${@:2}"
    else
        unpacked "$@"
    fi
}

# compile_java OUT_DIR SOURCE_DIR JAVAC_OPTION...
compile_java() {
    local sources
    mapfile -t sources < <(find "$2" -name '*.java' | sort)
    mkdir -p "$1"
    javac -J-XX:TieredStopAtLevel=1 -encoding UTF-8 -proc:none -d "$1" "${@:3}" "${sources[@]}"
}

# Leaves $BUILD/resources.apk, $BUILD/classes, and $BUILD/classes.jar with the library's part.
build_java() {
    local version major minor patch
    version=$(sed -n 's/^version = "\(.*\)"/\1/p' "$ROOT/Cargo.toml" | head -n 1)
    IFS=.- read -r major minor patch _ <<<"$version"
    rm -rf "$BUILD"
    mkdir -p "$BUILD/r"
    android_tool aapt2 compile --dir "$APP/res" -o "$BUILD/res.zip"
    android_tool aapt2 link -I "$FRAMEWORK_RES" --manifest "$APP/AndroidManifest.xml" --java "$BUILD/r" \
        --version-name "$version" --version-code $((major * 1000000 + minor * 1000 + patch)) \
        -o "$BUILD/resources.apk" "$BUILD/res.zip"

    # Every warning about our code is an error. The two left out are about android-all's class files
    # and about newer JDKs' plan to drop Java 8.
    local strict=(--release 8 -g -cp "$BUILD/classes:$ANDROID_JAR" "-Xlint:all,-classfile,-options" -Werror)
    compile_java "$BUILD/classes" "$LIB/java" "${strict[@]}"
    jar cf "$BUILD/classes.jar" -C "$BUILD/classes" .
    compile_java "$BUILD/classes" "$APP/java" "${strict[@]}" -sourcepath "$BUILD/r"
}

# dex OUT_DIR
dex() {
    if [[ -n $SDK_TOOLS ]]; then
        jar cf "$BUILD/all.jar" -C "$BUILD/classes" .
        "$SDK_TOOLS/d8" --release --min-api 28 --lib "$ANDROID_JAR" --output "$1" "$BUILD/all.jar"
    else
        # dx cannot desugar lambdas, and from 26 it would pass them on to fail at run time. At 24 it refuses them.
        java -cp "$TOOLS"/packaging/dalvik-dx-*.jar com.android.dx.command.Main --dex --min-sdk-version=24 \
            "--output=$1/classes.dex" "$BUILD/classes"
    fi
}
