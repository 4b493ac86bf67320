# shellcheck shell=bash
# Builds the arm64 library, with the NDK if there is one. Needs tools.sh.

TRIPLE=aarch64-linux-android
MIN_SDK=28
LIBRARY=liba1_bridge_jni.so
ARM64_LIBRARY=$OUT/cargo/$TRIPLE/release/$LIBRARY

use_android_rust() {
    require rustc
    [[ -d $(rustc --print target-libdir --target $TRIPLE) ]] && return
    require rustup
    rustup target add $TRIPLE
}

# stub_library DIR NAME: makes a library that only lists the symbols on standard input.
stub_library() {
    awk '/^(__sF|environ|stderr|__stack_chk_guard)$/ { print "void *" $0 ";"; next } { print "void " $0 "(void) {}" }' |
        arm64_clang -w -fno-builtin -shared -nostdlib "-Wl,-soname,$2" -o "$1/$2" -xc -
}

arm64_clang() { unpacked clang "--target=$TRIPLE$MIN_SDK" -fuse-ld=lld -nostdlibinc -fPIC -O2 -Qunused-arguments "$@"; }

# The symbols that bionic-symbols.txt gives for one library.
listed_symbols() { awk -v library="$1" '$1 == library { for (i = 2; i <= NF; i++) print $i }' "$ROOT/scripts/android/sysroot/bionic-symbols.txt"; }

# Stands in for the NDK's sysroot. The stub libraries are an allowlist: with --no-undefined, a symbol
# that Android 9 lacks fails the link here instead of the start on the robot.
make_sysroot() {
    local lib=$1/lib source=$ROOT/scripts/android/sysroot std name llvm
    mkdir -p "$lib"
    # The Rust project linked this against the real NDK. Its weak imports may be newer than Android 9.
    std=("$(rustc --print target-libdir --target $TRIPLE)"/libstd-*.so)
    {
        readelf -W --dyn-syms "${std[0]}" | awk '$5 == "GLOBAL" && $7 == "UND" && sub(/@LIBC.*/, "", $8) { print $8 }'
        listed_symbols libc.so
    } | grep -vxFf <(listed_symbols libdl.so; listed_symbols libm.so) | sort -u | stub_library "$lib" libc.so
    for name in libdl.so libm.so liblog.so; do
        listed_symbols $name | stub_library "$lib" $name
    done
    arm64_clang -c "$source/crtbegin_so.c" -o "$lib/crtbegin_so.o"
    arm64_clang -c -xc /dev/null -o "$lib/crtend_so.o"

    llvm=$(unpacked clang -dumpversion | cut -d. -f1)
    debian_arm64 "$TOOLS/unwinder" "libunwind-$llvm-dev"
    cp "$TOOLS/unwinder/usr/lib/llvm-$llvm/lib/libunwind.a" "$lib/"

    cat >"$1/android-clang" <<WRAPPER
#!/bin/sh
exec clang --target=$TRIPLE$MIN_SDK -fuse-ld=lld "-B$lib" "-L$lib" -Wl,--no-undefined,--no-dependent-libraries "\$@"
WRAPPER
    chmod +x "$1/android-clang"
}

build_arm64_library() (
    use_android_rust
    cargo fetch --quiet --locked --manifest-path "$ROOT/Cargo.toml" --target $TRIPLE
    local linker sysroot=$TOOLS/sysroot ndk
    if [[ -n ${ANDROID_NDK_HOME:-} ]]; then
        say "Native: the NDK at $ANDROID_NDK_HOME, $(rustc -V)"
        ndk=("$ANDROID_NDK_HOME"/toolchains/llvm/prebuilt/*/bin)
        linker=${ndk[0]}/$TRIPLE$MIN_SDK-clang
        [[ -x $linker ]] || die "ANDROID_NDK_HOME holds no $TRIPLE$MIN_SDK-clang"
        export CC_aarch64_linux_android=$linker AR_aarch64_linux_android=${ndk[0]}/llvm-ar
    else
        say "Native: no ANDROID_NDK_HOME, so clang with stubs of bionic, $(rustc -V)"
        debian_programs clang ld.lld=lld readelf=binutils
        make_sysroot "$sysroot"
        linker=$sysroot/android-clang
        export CC_aarch64_linux_android=clang AR_aarch64_linux_android=ar
        export CFLAGS_aarch64_linux_android="--target=$TRIPLE$MIN_SDK -nostdlibinc -isystem '$ROOT/scripts/android/sysroot/include'"
        export CC_SHELL_ESCAPED_FLAGS=1
    fi
    export CARGO_TARGET_AARCH64_LINUX_ANDROID_LINKER=$linker
    # For size: unwind tables only where a panic can pass, and no outlined function that saves less than
    # its own table costs. Relocations are packed, which Android 6 and later read. Android 15 may use 16 KB pages.
    # Panics name their file, without the builder's folders.
    local flags='"-Cforce-unwind-tables=no"' sources
    for sources in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/; do
        flags+=", \"--remap-path-prefix=$sources=\""
    done
    unpacked cargo rustc --manifest-path "$ROOT/Cargo.toml" --locked --release -p a1-bridge-jni --target $TRIPLE \
        --target-dir "$OUT/cargo" --config "target.$TRIPLE.rustflags=[$flags]" \
        --config 'profile.release.opt-level="z"' --features log/release_max_level_info -- \
        -Cllvm-args=-outliner-benefit-threshold=36 -Cllvm-args=-machine-outliner-reruns=2 \
        -Clink-arg=-Wl,--icf=all,-O2,--pack-dyn-relocs=android \
        "-Clink-arg=-Wl,-z,max-page-size=16384,-z,common-page-size=16384,-soname,$LIBRARY"
    [[ -s $ARM64_LIBRARY ]] || die "cargo left no $ARM64_LIBRARY"
)
