"""A value's bytes reach the kernel, the journal and the terminal, whatever they are."""

import pytest

from tests.command import moves

PROFILE = "/etc/tuneprof/profiles/p.conf"
CORE = "kernel.core_pattern"


def save(host, data):
    host[PROFILE] = ""
    host.path(PROFILE).write_bytes(data)


@pytest.mark.parametrize("folder", ["donn\u00e9es".encode(), b"donn\xe9es"])
def test_a_stray_byte_in_a_comment_leaves_the_values_as_they_are(tuneprof, host, folder):
    save(host, b"# caf\xe9\n[sysctl]\nkernel.core_pattern = /srv/" + folder + b"/core\n")
    tuneprof("apply", "p")
    assert host.path(CORE).read_bytes() == b"/srv/" + folder + b"/core\n"
    tuneprof("verify")


def test_bytes_that_are_not_utf_8_survive_the_journal_and_are_shown(tuneprof, host, tmp_path):
    save(host, b"[sysctl]\nkernel.core_pattern = /caf\xe9  # d\xe9j\xe0\n")
    assert "/caf\\xe9" in tuneprof.text("apply", "p").out
    assert "d\\xe9j\\xe0" in tuneprof.text("explain", CORE).out
    tuneprof("verify", "--html", str(tmp_path / "page.html"))
    assert "/caf\\xe9" in (tmp_path / "page.html").read_text()
    assert "/caf\udce9" in tuneprof("capture")["text"]
    tuneprof("set", f"{CORE}=other")
    assert moves(tuneprof("history")) == {CORE: ("/caf\udce9", "other")}
    tuneprof("rollback")
    assert host.path(CORE).read_bytes() == b"/caf\xe9\n"


def test_a_windows_1252_file_with_pasted_characters_loads(tuneprof, host):
    text = (
        "[sysctl]\nvm.swap\u00adpiness\u00a0= \u201c10\u201d\nkernel.core_pattern = \u2018x\u2019"
    )
    save(host, text.encode("cp1252"))
    assert moves(tuneprof("plan", "p")) == {"vm.swappiness": ("60", "10"), CORE: ("core", "x")}


def test_a_file_that_cannot_be_decoded_is_named(tuneprof, host):
    save(host, "[sysctl]\n".encode("utf-16") + b"v")
    assert "p.conf: it starts as UTF-16" in tuneprof.error("plan", "p")


def test_text_cannot_steer_a_terminal_or_reorder_a_page(tuneprof, host, tmp_path):
    host[CORE] = "a\u202eb\x1b[2J"
    host.profile("p", f"[sysctl]\n{CORE} = x")
    page = tmp_path / "page.html"
    printed = tuneprof.text("verify", "p", "--html", str(page), exits=1).out
    for text in (printed, page.read_text()):
        assert "a\\u202eb\\x1b[2J" in text
