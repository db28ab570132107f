import re

from tests.measure.recordings import SMALL_READS, recording
from tuneprof.cli import main


def test_pages_are_self_contained_and_keep_text_as_text(tuneprof, host, tmp_path):
    page = tmp_path / "page.html"
    samples = recording(tmp_path / "s", {"disk": {"sda": SMALL_READS}})
    host.profile("p", "[sysctl]\nkernel.core_pattern = <script>$a$")
    for words, exits in (
        (["advise", "--load", samples], 0),
        (["verify", "p"], 1),
        (["trial", "p", "--runs", "2", "--", "echo", "<db1>"], 0),
    ):
        assert main([words[0], "--root", str(host.root), "--html", str(page), *words[1:]]) == exits
        text = page.read_text()
        assert "<svg" in text
        assert "&lt;" in text
        assert not re.search(r'<script|<db1>|(src|href)="[^#]', text)
