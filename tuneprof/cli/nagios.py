"""`verify --nagios`: the one line and the exit code of a monitoring plugin. Pure."""

from __future__ import annotations

from collections import Counter

from tuneprof.engine.results import Setting, Status, Verification
from tuneprof.errors import EXIT_DRIFT, EXIT_OK
from tuneprof.journal.public import HIDDEN

OK, WARNING, CRITICAL, UNKNOWN = range(4)
_LABELS = ("OK", "WARNING", "CRITICAL", "UNKNOWN")
_COUNTED: tuple[Status, ...] = ("ok", "drift", "pending", "unmatched", "unsupported", "error")
_MOST_NAMED = 3


def line(code: int, text: str, figures: str = "") -> str:
    # A bar would start the performance data, and Nagios reads a semicolon as a separator.
    words = " ".join(text.translate(str.maketrans("|;", "/,")).split())
    return f"TUNEPROF {_LABELS[code]} - {words[:900]}" + (figures and f" | {figures}")


def _describe(setting: Setting) -> str:
    if setting.status != "drift" or setting.found_text == setting.wanted_text:
        name = "a private setting" if setting.name == HIDDEN else setting.name
        return f"{name}: {setting.status if setting.note in ('', HIDDEN) else setting.note}"
    writer = f", written by {setting.writer}" if setting.writer else ""
    return f"{setting.name} is {setting.found_text}, not {setting.wanted_text}{writer}"


def report(verified: Verification) -> tuple[int, str]:
    counts = Counter(setting.status for setting in verified.settings)
    if counts["drift"] or "fallback" in verified.failed_on:
        code = CRITICAL
    else:
        code = {EXIT_OK: OK, EXIT_DRIFT: WARNING}.get(verified.exit_code, UNKNOWN)
    notices = [notice for notice in verified.warnings if notice.code in ("next-boot", "unfinished")]
    if code == OK and any(notice.code == "next-boot" for notice in notices):
        code = WARNING
    wrong = [s for s in verified.settings if s.status not in ("ok", "held", "unsupported")]
    wrong.sort(key=lambda setting: setting.status != "drift")
    parts = [_describe(setting) for setting in wrong[:_MOST_NAMED]]
    if len(wrong) > _MOST_NAMED:
        parts.append(f"and {len(wrong) - _MOST_NAMED} more")
    if verified.failed_on:
        parts.append(f"failed on {' '.join(verified.failed_on)}")
    layers = " ".join(verified.profiles) or "the overrides"
    if not parts and verified.exit_code == EXIT_OK:
        parts = [f"the host matches {layers}"]
    elif not parts:
        notices = list(verified.warnings)
    messages = (notice.message for notice in notices)
    parts += [message for message in messages if not any(message in part for part in parts)]
    figures = [f"{name}={counts[name]};;{'0' if name == 'drift' else ''};0" for name in _COUNTED]
    figures.append(f"overrides={len(verified.overrides)};;;0")
    return code, line(code, ", ".join(parts), " ".join(figures))
