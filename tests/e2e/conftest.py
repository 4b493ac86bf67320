import pytest

from rig import new_rig


@pytest.fixture
def rig():
    with new_rig() as made:
        yield made


@pytest.fixture
def cloud(rig):
    return rig.cloud()
