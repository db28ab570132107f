import pytest

from tests.engine.rig import Rig
from tests.journal.conftest import journal, now  # noqa: F401


@pytest.fixture
def rig(tmp_path, journal):  # noqa: F811
    return Rig(tmp_path / "rig", journal)
