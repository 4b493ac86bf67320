# Sourced by test-e2e, soak and load in scripts/: makes a Python environment under target/ and enters it.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
target=${CARGO_TARGET_DIR:-$root/target}
venv=$root/target/e2e/venv
if ! cmp -s "$root/tests/e2e/requirements.txt" "$venv/requirements.txt"; then
    python3 -m venv "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check -r "$root/tests/e2e/requirements.txt"
    cp "$root/tests/e2e/requirements.txt" "$venv/"
fi
export PATH=$venv/bin:$PATH PYTHONPATH=$root/tests PYTHONDONTWRITEBYTECODE=1
cd "$root/tests/e2e"
