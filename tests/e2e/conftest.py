import subprocess
from pathlib import Path

import pytest

from rig import new_rig


@pytest.fixture
def rig():
    with new_rig() as made:
        yield made


@pytest.fixture
def cloud(rig):
    return rig.cloud()


@pytest.fixture(scope="session")
def faults(tmp_path_factory):
    library = tmp_path_factory.mktemp("faults") / "faults.so"
    source = Path(__file__).parent / "rig/faults.c"
    flags = ["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror"]
    subprocess.run(["cc", *flags, "-o", library, source], check=True)
    return library
