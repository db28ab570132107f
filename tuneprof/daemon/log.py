"""Structured records for journald."""

from typing import Any

# The Python wrapper around this would bring in logging, uuid and datetime for good.
from systemd._journal import sendv

from tuneprof.legible import as_unicode

ERROR, WARNING, INFO = 3, 4, 6
CHANGE_ID = "5b1c7e0d9a5c4f6c8f3e2a47d1b09c61"
DRIFT_ID = "c4e8a2f17d3b4a59b6d0e9f2357a81de"
FALLBACK_ID = "8e2d6b94f0a74c1db3576a0c9e41f5d2"


def send(message: str, priority: int = INFO, message_id: str = "", **fields: object) -> None:
    entries = [f"MESSAGE={message}", f"PRIORITY={priority}", "SYSLOG_IDENTIFIER=tuneprof"]
    entries += [f"MESSAGE_ID={message_id}"] if message_id else []
    entries += [
        f"TUNEPROF_{name.upper()}={value}" for name, value in fields.items() if value is not None
    ]
    sendv(*(as_unicode(entry).encode() for entry in entries))


def transaction(found: Any) -> None:
    for change in found["changes"]:
        state = "" if change["state"] == "applied" else f" [{change['state']}]"
        move = "{name}: {before_text} -> {after_text}".format_map(change)
        send(
            f"{move}{state} ({found['command']})",
            WARNING if state else INFO,
            CHANGE_ID,
            change=change["id"],
            user=found["user"],
            command=found["command"],
            **{
                key: change[key]
                for key in ("transaction", "setting", "name", "before", "after", "source", "state")
            },
        )


def drift(setting: Any) -> None:
    send(
        "drift: {name} is {found_text}, not {wanted_text} ({source})".format_map(setting)
        + f"; written by {setting.get('writer')}" * bool(setting.get("writer")),
        WARNING,
        DRIFT_ID,
        setting=setting["id"],
        writer=setting.get("writer"),
        **{key: setting[key] for key in ("name", "wanted", "found", "source")},
    )
