# shellcheck shell=bash
# Fetches what the Android scripts need into target/android/tools. Nothing here needs root.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
OUT=$ROOT/target/android
TOOLS=$OUT/tools
DEBIAN=$TOOLS/debian
PATH=$PATH:$DEBIAN/usr/bin
mkdir -p "$TOOLS"

say() { printf '== %s\n' "$*" >&2; }
die() { printf '%s: %s\n' "${0##*/}" "$*" >&2; exit 1; }

require() {
    local program
    for program; do
        command -v "$program" >/dev/null || die "$program is not on the PATH; please install it"
    done
}

# unpack_debian DIR ARCH STATUS_FILE PACKAGE...
# Unpacks packages, and those of their dependencies that STATUS_FILE does not list, from this
# machine's Debian mirror. apt gets a state of its own, so the system is left as it was.
unpack_debian() {
    local into=$1 arch=$2 status=$3 state=$TOOLS/apt-$2 package
    shift 3
    command -v apt-get >/dev/null || die "without Debian's apt, please install these yourself: $*"
    say "Fetching from Debian ($arch): $*"
    mkdir -p "$into" "$state/lists/partial" "$state/archives/partial"
    local apt=(apt-get -qq -o "Dir::State::lists=$state/lists" -o "Dir::State::status=$status"
        -o "Dir::State::extended_states=$state/extended" -o "Dir::Cache=$state" -o "Dir::Cache::archives=archives"
        -o "APT::Architecture=$arch" -o "APT::Architectures=$arch" -o Debug::NoLocking=1
        -o "APT::Sandbox::User=$(id -un)")
    # One unreachable third-party source fails the update; the download shows whether that matters.
    "${apt[@]}" update 2>"$state/update.log" || true
    "${apt[@]}" install -y --download-only --no-install-recommends "$@" >/dev/null ||
        die "apt could not fetch $*; see also $state/update.log"
    for package in "$state"/archives/*.deb; do
        [[ -e $package ]] || continue
        dpkg-deb -x "$package" "$into"
        rm "$package"
    done
}

# debian_programs PROGRAM[=PACKAGE]...: fetches those that are not on the PATH.
debian_programs() {
    local entry missing=()
    for entry; do
        command -v "${entry%=*}" >/dev/null || missing+=("${entry#*=}")
    done
    if ((${#missing[@]})); then
        require dpkg
        unpack_debian "$DEBIAN" "$(dpkg --print-architecture)" /var/lib/dpkg/status "${missing[@]}"
    fi
}

# Runs a program whose libraries may have been unpacked rather than installed.
unpacked() {
    local lib
    lib=$DEBIAN/usr/lib/$(uname -m)-linux-gnu
    LD_LIBRARY_PATH=$lib:$lib/android:$DEBIAN/usr/lib:$DEBIAN/usr/lib/p7zip${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} "$@"
}

# debian_arm64 DIR PACKAGE...: a root of arm64 packages, made once.
debian_arm64() {
    local into=$1
    shift
    [[ -e $into/.complete ]] && return
    unpack_debian "$into" arm64 /dev/null "$@"
    touch "$into/.complete"
}

maven() {
    require mvn
    mvn --batch-mode --quiet --strict-checksums -Dstyle.color=never -Djansi.passthrough=true \
        "-Dmaven.repo.local=$TOOLS/m2" -f "$ROOT/android/pom.xml" "$@"
}

# maven_jars PROFILE...: fills $TOOLS/PROFILE with the jars of that profile of android/pom.xml.
maven_jars() {
    local profile
    for profile; do
        cmp -s "$ROOT/android/pom.xml" "$TOOLS/$profile/pom.xml" && continue
        say "Fetching from Maven Central: $profile"
        rm -rf "${TOOLS:?}/$profile"
        maven -P "$profile" enforcer:enforce dependency:copy-dependencies "-DoutputDirectory=$TOOLS/$profile" >&2
        cp "$ROOT/android/pom.xml" "$TOOLS/$profile/"
    done
}
