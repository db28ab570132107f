import pytest

from tests.kubernetes.simulation import Simulation


@pytest.fixture
def cluster(tmp_path, capsys, monkeypatch, open_tmp):
    return Simulation(tmp_path, capsys, monkeypatch)


@pytest.fixture
def node(cluster):
    """It has the policy `a`, which sets vm.swappiness to 1."""
    node = cluster.join()
    cluster.policy("a", "[variables]\nn = 5\n[sysctl]\nvm.swappiness = ${n}", variables={"n": 1})
    cluster.settle()
    assert (node["vm.swappiness"], node.status["phase"]) == ("1", "Tuned")
    return node
