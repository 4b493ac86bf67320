from pathlib import Path

import pytest

from rig import new_rig
from testbed.system import build_preload


@pytest.fixture
def rig():
    with new_rig() as made:
        yield made


@pytest.fixture
def cloud(rig):
    return rig.cloud()


@pytest.fixture(scope="session")
def faults(tmp_path_factory):
    source = Path(__file__).parent / "rig/faults.c"
    return build_preload(source, tmp_path_factory.mktemp("faults"))
