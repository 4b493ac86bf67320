# Sourced by test-e2e, soak and load in scripts/: makes a Python environment under target/ and enters it.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
target=${CARGO_TARGET_DIR:-$root/target}
# shellcheck source=scripts/venv.sh
source "$root/scripts/venv.sh"
enter_venv "$root/target/e2e/venv" "$root/tests/e2e/requirements.txt"
export PYTHONPATH=$root/tests
cd "$root/tests/e2e"
