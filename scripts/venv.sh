# shellcheck shell=bash

# enter_venv DIRECTORY REQUIREMENTS: puts a Python environment first on the PATH.
# It installs only when the requirements have changed.
enter_venv() {
    local installed=$1/${2##*/}
    if ! cmp -s "$2" "$installed"; then
        python3 -m venv "$1"
        "$1/bin/pip" install --quiet --disable-pip-version-check -r "$2"
        cp "$2" "$installed"
    fi
    export PATH=$1/bin:$PATH PYTHONDONTWRITEBYTECODE=1
}
