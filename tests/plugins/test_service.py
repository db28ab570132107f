import pytest

from tests.fakesystemd import FakeSystemd
from tests.kubernetes.nodes import make_a_node
from tuneprof.host.daemon_link import PUBLISHED

SOURCE = "/etc/tuneprof/profiles/limits.env"
DROP_IN = "/etc/systemd/system/app.service.d/limits.env.conf"
PROFILE = "[service]\nservice.app = file:limits.env"


pytestmark = pytest.mark.usefixtures("open_tmp")


@pytest.mark.parametrize("mode", [0o600, 0o644])
def test_a_drop_in_is_as_private_as_its_source(tuneprof, host, mode):
    host[SOURCE] = "Environment=KEY=hunter2"
    host.path(SOURCE).chmod(mode)
    tuneprof.apply(PROFILE)
    assert host.path(DROP_IN).stat().st_mode & 0o777 == mode
    assert ("hunter2" in host.path(PUBLISHED).read_text()) == (mode == 0o644)
    tuneprof("off")
    tuneprof("rollback", "--transaction")
    assert host.path(DROP_IN).stat().st_mode & 0o777 == mode


def test_an_edit_to_a_drop_in_goes_live_only_at_the_next_apply(tuneprof, host):
    host[SOURCE] = "Nice=1"
    tuneprof.apply(PROFILE)
    host[SOURCE] = "Nice=2"
    host.reboot({})
    tuneprof("boot")
    assert host[DROP_IN] == "Nice=1"
    assert tuneprof("status")["changed_files"] == [str(host.path(SOURCE))]
    tuneprof("apply")
    host.path(SOURCE).unlink()
    tuneprof("verify")
    assert host[DROP_IN] == "Nice=2"


@pytest.mark.parametrize("name", ["limits", "limits.conf", ".limits", ".limits.conf"])
def test_a_drop_in_gets_a_name_that_systemd_reads(tuneprof, host, name):
    host[f"/etc/tuneprof/profiles/{name}"] = "[Service]\nNice=1"
    assert tuneprof.apply(f"[service]\nservice.app = file:{name}")["warnings"] == []
    folder = host.path(DROP_IN).parent
    assert [path.name for path in folder.iterdir()] == ["limits.conf"]
    tuneprof("off")
    assert not folder.exists()


def test_a_drop_in_with_no_section_is_named_and_our_own_names_are_refused(tuneprof, host):
    host[SOURCE] = host["/etc/tuneprof/profiles/zz-tuneprof"] = "Nice=1"
    assert "outside a section" in tuneprof.plan(PROFILE)["warnings"][0]["message"]
    refused = tuneprof.plan("[service]\nservice.app = file:zz-tuneprof", exits=2)
    assert "p.conf:2" in refused["error"]["message"]


@pytest.mark.parametrize("verb", ["stop", "disable"])
@pytest.mark.parametrize("unit", ["ssh.service", "sshd.service", "ssh.socket", "dbus.service"])
def test_a_service_that_logins_need_goes_only_by_force(tuneprof, monkeypatch, unit, verb):
    systemd = FakeSystemd(monkeypatch)
    systemd.running.add(unit)
    text = f"[service]\nservice.{unit} = {verb}"
    assert "logins need" in tuneprof.apply(text, exits=2)["error"]["message"]
    assert (systemd.running, systemd.disabled) == ({unit}, set())
    tuneprof.apply(text, "--force")
    assert (systemd.running, systemd.disabled) != ({unit}, set())


@pytest.mark.parametrize("verb", ["stop", "disable"])
@pytest.mark.parametrize("unit", ["kubelet", "containerd", "crio", "k3s-agent", "rke2-server"])
def test_a_node_keeps_its_kubelet_and_its_runtime(tuneprof, host, monkeypatch, unit, verb):
    FakeSystemd(monkeypatch).running.add(f"{unit}.service")
    text = f"[service]\nservice.{unit} = {verb}"
    assert tuneprof.plan(text)["changes"]
    make_a_node(host)
    assert "run no pods" in tuneprof.apply(text, exits=2)["error"]["message"]
