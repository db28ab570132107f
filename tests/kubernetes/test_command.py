"""`tuneprof kubernetes`, up to where it needs a cluster."""

import json
import signal
import subprocess
import sys

import pytest

from tuneprof.cli import main
from tuneprof.host import container


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("agnet", "did you mean agent?"),
        ("agent", "takes --node"),
        ("controller --node a", "are for the agent"),
        ("agent --node a --interval 0", "a second or more"),
        ("agent --node a", "pip install '.[kubernetes]'"),
    ],
)
def test_wrong_words_and_a_missing_extra(tuneprof, monkeypatch, words, complaint):
    monkeypatch.setitem(sys.modules, "tuneprof.kubernetes.cluster", None)
    assert complaint in tuneprof.error("kubernetes", *words.split())


@pytest.mark.parametrize("has_top", [False, True])
def test_the_agent_does_not_take_its_container_for_the_node(monkeypatch, capsys, tmp_path, has_top):
    monkeypatch.setitem(sys.modules, "tuneprof.kubernetes.cluster", None)
    monkeypatch.setattr(container, "TOP", str(tmp_path) if has_top else "")
    assert main(["kubernetes", "agent", "--node", "a"]) == 2
    assert "the DaemonSet in kubernetes/chart" in capsys.readouterr().err


@pytest.mark.parametrize("sent", [0, 20, None])
def test_a_worker_whose_agent_has_gone_ends_quietly(host, sent):
    request = {"root": str(host.root), "allow_scripts": False, "tuning": None, "node": None}
    argv = [sys.executable, "-m", "tuneprof.kubernetes.sync"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(argv, text=True, **pipes) as worker:
        worker.stdout.close()
        worker.stdin.write(json.dumps(request)[:sent])
        worker.stdin.close()
        assert (worker.stderr.read(), worker.wait()) == ("", -signal.SIGPIPE)
