"""The Prometheus text format, for node_exporter's textfile collector. Pure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tuneprof.engine.results import Setting, Status
from tuneprof.journal.state import State
from tuneprof.legible import as_unicode
from tuneprof.profile.layer import names_of

if TYPE_CHECKING:
    from tuneprof.commands.hugepages import PoolAccount

STATUSES: tuple[Status, ...] = (
    "ok",
    "drift",
    "held",
    "unsupported",
    "pending",
    "unmatched",
    "error",
)
_MOST_NAMED = 100  # A thousand drifted disks must not become a thousand series.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})


def _gauge(name: str, help: str, values: int | Mapping[Any, int], label: str = "") -> str:
    """With several labels, which spaces separate, each key of `values` is a tuple."""
    lines = [f"# HELP tuneprof_{name} {help}", f"# TYPE tuneprof_{name} gauge"]
    if isinstance(values, int):
        lines.append(f"tuneprof_{name} {values}")
    else:
        for key, value in values.items():
            pairs = zip(label.split(), key if isinstance(key, tuple) else [key])
            labels = (f'{each}="{as_unicode(text).translate(_ESCAPES)}"' for each, text in pairs)
            lines.append(f"tuneprof_{name}{{{','.join(labels)}}} {value}")
    return "\n".join(lines) + "\n"


def render(
    state: State,
    settings: Sequence[Setting],
    failed: Collection[str],
    last_outcome: str | None,
    now: int,
) -> str:
    counts = Counter(setting.status for setting in settings)
    drifted = [setting.name for setting in settings if setting.status == "drift"][:_MOST_NAMED]
    by_status: dict[str, int] = {status: counts[status] for status in STATUSES}
    has_failed = last_outcome in ("failed", "partial", "recovered")
    gauges = [
        _gauge("settings", "Managed settings, by status.", by_status, "status"),
        _gauge(
            "setting_drifted",
            "1 for each setting that has drifted.",
            dict.fromkeys(drifted, 1),
            "setting",
        ),
        _gauge(
            "profile_active",
            "1 for each active profile.",
            dict.fromkeys(names_of(state.stack), 1),
            "profile",
        ),
        _gauge(
            "overrides", "Local overrides.", len({*state.overrides, *state.temporary.overrides})
        ),
        _gauge("failed_settings", "Settings that could not be written.", len(failed)),
        _gauge(
            "last_transaction_failed",
            "1 if the newest transaction failed, wholly or in part.",
            int(has_failed),
        ),
        _gauge(
            "unconfirmed", "1 while an apply waits to be confirmed.", int(bool(state.unconfirmed))
        ),
        _gauge(
            "boot_fallback",
            "1 while the host is on the tuning that a boot fell back to.",
            int(bool(state.fallback)),
        ),
        _gauge("last_check_timestamp_seconds", "When these figures were taken.", now),
    ]
    return "".join(gauges)


def of_huge_pages(pools: Sequence[PoolAccount]) -> str:
    figures: dict[tuple[str, str], int] = {}
    by_unit: Counter[tuple[str, str]] = Counter()
    for pool in pools:
        size = str(pool.page_bytes)
        for figure in ("pages", "needed", "used", "idle", "short"):
            figures[size, figure.replace("pages", "pool")] = getattr(pool, figure)
        for user in pool.users:
            by_unit[size, user.unit or ""] += user.pages
    gauges = (
        _gauge("hugepages", "The account of huge pages, in pages.", figures, "page_bytes figure"),
        _gauge(
            "hugepages_used",
            "The huge pages that each service has.",
            dict(by_unit.most_common(_MOST_NAMED)),
            "page_bytes unit",
        ),
    )
    return "".join(gauges) if pools else ""
