"""org.tuneprof.Manager1."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import dbus
import dbus.service

from tuneprof.daemon import polkit
from tuneprof.daemon.bus_signal import bus_signal
from tuneprof.daemon.permissions import READING, WRITING
from tuneprof.daemon.workers import Answer, Job
from tuneprof.legible import as_unicode

NAME = INTERFACE = "org.tuneprof.Manager1"
PATH = "/org/tuneprof/Manager1"
_CHANGES, _SETTINGS = "a(ttssssss)", "a(sssssss)"
_TRANSACTIONS = f"a(tssss{_CHANGES})"
PROPERTIES = {
    "Version": "s",
    "Profiles": "as",
    "Overrides": "a{ss}",
    "DriftedSettings": "as",
    "AwaitingConfirmation": "b",
}
# Each option's signature. `i` is any integer.
_OPTIONS = {
    "plan": {"force": "b", "add": "as", "remove": "as"},
    "verify": {"strict": "b", "fail_on": "as"},
    "apply": {"force": "b", "keep_going": "b", "confirm_within": "i", "add": "as", "remove": "as"},
    "rollback": {"force": "b", "transaction": "b", "to": "s", "dry_run": "b", "keep_going": "b"},
    "repair": {"force": "b", "dry_run": "b"},
    "off": {"force": "b", "dry_run": "b"},
    "history": {"setting": "s", "since": "s"},
}
for _job in ("apply", "rollback", "repair", "off"):
    _OPTIONS[_job]["message"] = "s"
_TYPES: dict[str, type] = {"b": bool, "i": int, "s": str, "as": list}


def _error(code: str, message: str) -> Exception:
    name = "NotAuthorized" if code == "permission" else code.title()
    error: Exception = dbus.DBusException(_text(message), name=f"org.tuneprof.Error.{name}")
    return error


def _text(value: str | None) -> str:
    """The bus takes only valid UTF-8 without NULs, and has no null."""
    return as_unicode(value or "").replace("\0", "")


def _changes(answer: Answer) -> list[tuple[object, ...]]:
    texts = ("setting", "name", "before", "after", "source", "state")
    return [
        (c["id"] or 0, c["transaction"] or 0, *(_text(c[key]) for key in texts))
        for c in answer["changes"]
    ]


def setting_rows(settings: Sequence[Any]) -> list[tuple[str, ...]]:
    keys = ("id", "name", "status", "wanted", "found", "source", "note")
    return [tuple(_text(each[key]) for key in keys) for each in settings]


def _outcome(answer: Answer) -> tuple[object, ...]:
    return _changes(answer), setting_rows(answer["skipped"])


def _transactions(answer: Answer) -> tuple[object, ...]:
    keys = ("time", "user", "command", "state")
    return (
        [(t["id"], *(_text(t[key]) for key in keys), _changes(t)) for t in answer["transactions"]],
    )


def _checked(job: str, options: Mapping[str, Any]) -> dict[str, Any]:
    kinds = _OPTIONS.get(job, {})
    for name, value in options.items():
        if name not in kinds:
            raise _error("usage", f"{name} is not an option; there are: {', '.join(kinds)}")
        if _signature(value) != kinds[name]:
            raise _error(
                "usage", f"the option {name} must be of type {_TYPES[kinds[name]].__name__}"
            )
    return {str(name): _TYPES[kinds[name]](value) for name, value in options.items()}


def _signature(value: object) -> str:
    if isinstance(value, list):
        return "as" if all(isinstance(each, str) for each in value) else ""
    if isinstance(value, int):
        return "b" if isinstance(value, dbus.Boolean) else "i"
    return "s" if isinstance(value, str) else ""


def _method(takes: str, gives: str) -> Callable[[Callable[..., None]], Any]:
    decorator: Callable[[Callable[..., None]], Any] = dbus.service.method(
        INTERFACE, takes, gives, async_callbacks=("reply", "fail"), message_keyword="message"
    )
    return decorator


def _declared(decorator: Any) -> Callable[[Callable[..., Any]], Any]:
    """dbus-python's decorators have no types."""
    typed: Callable[[Callable[..., Any]], Any] = decorator
    return typed


class Manager(dbus.service.Object):  # type: ignore[misc]
    def __init__(
        self, bus: Any, submit: Callable[[Job, bool], None], values: Callable[[], dict[str, Any]]
    ) -> None:
        super().__init__(bus, PATH)
        self._submit = submit
        self._values = values
        self._name = dbus.service.BusName(NAME, bus, do_not_queue=True)

    def _serve(
        self,
        job: str,
        arguments: dict[str, Any],
        call: tuple[Any, Any, Any],
        shape: Callable[[Answer], tuple[object, ...]],
    ) -> None:
        reply, fail, message = call

        def done(answer: Answer) -> None:
            if "error" in answer:
                fail(_error(answer["error"]["code"], answer["error"]["message"]))
            else:
                reply(*shape(answer))

        def allowed(uid: int) -> None:
            # Whoever may change the host may also see what root sees of that change.
            for_root = uid == 0 or job in WRITING
            user = f"{polkit.user_name(uid)} by D-Bus"
            self._submit(
                Job(job, arguments, done, user, for_root, str(message.get_sender())),
                job in WRITING,
            )

        action = None if job in READING else WRITING[job]
        polkit.authorize(
            self.connection, message, action, allowed, lambda why: fail(_error("permission", why))
        )

    @_method("", "a(ssb)")
    def List(self, reply: Any, fail: Any, message: Any) -> None:
        def shape(answer: Answer) -> tuple[object, ...]:
            return (
                [
                    (each["name"], _text(each["summary"]), each["active"])
                    for each in answer["profiles"]
                ],
            )

        self._serve("list", {}, (reply, fail, message), shape)

    @_method("asa{sv}", _CHANGES + _SETTINGS)
    def Plan(self, profiles: Any, options: Any, reply: Any, fail: Any, message: Any) -> None:
        self._serve(
            "plan",
            {"profiles": profiles, **_checked("plan", options)},
            (reply, fail, message),
            _outcome,
        )

    @_method("asa{sv}", _CHANGES + _SETTINGS)
    def Apply(self, profiles: Any, options: Any, reply: Any, fail: Any, message: Any) -> None:
        self._serve(
            "apply",
            {"profiles": profiles, **_checked("apply", options)},
            (reply, fail, message),
            _outcome,
        )

    @_method("asa{sv}", "b" + _SETTINGS)
    def Verify(self, profiles: Any, options: Any, reply: Any, fail: Any, message: Any) -> None:
        def shape(answer: Answer) -> tuple[object, ...]:
            return answer["exit_code"] == 0, setting_rows(answer["settings"])

        self._serve(
            "verify",
            {"profiles": profiles, **_checked("verify", options)},
            (reply, fail, message),
            shape,
        )

    @_method("u", _TRANSACTIONS)
    def History(self, limit: Any, reply: Any, fail: Any, message: Any) -> None:
        self._serve("history", {"limit": int(limit)}, (reply, fail, message), _transactions)

    @_method("ua{sv}", _TRANSACTIONS)
    def SearchHistory(self, limit: Any, options: Any, reply: Any, fail: Any, message: Any) -> None:
        arguments = {"limit": int(limit), **_checked("history", options)}
        self._serve("history", arguments, (reply, fail, message), _transactions)

    @_method("sa{sv}", _CHANGES + _SETTINGS)
    def Repair(self, setting: Any, options: Any, reply: Any, fail: Any, message: Any) -> None:
        arguments = {"setting": setting or None, **_checked("repair", options)}
        self._serve("repair", arguments, (reply, fail, message), _outcome)

    @_method("sa{sv}", _CHANGES + _SETTINGS)
    def Rollback(self, target: Any, options: Any, reply: Any, fail: Any, message: Any) -> None:
        self._serve(
            "rollback",
            {"target": target or None, **_checked("rollback", options)},
            (reply, fail, message),
            _outcome,
        )

    @_method("", "")
    def Confirm(self, reply: Any, fail: Any, message: Any) -> None:
        self._serve("confirm", {}, (reply, fail, message), lambda answer: ())

    @_method("a{sv}", _CHANGES + _SETTINGS)
    def Off(self, options: Any, reply: Any, fail: Any, message: Any) -> None:
        self._serve("off", _checked("off", options), (reply, fail, message), _outcome)

    @bus_signal(INTERFACE, "tss")
    def TransactionFinished(self, id: int, command: str, state: str) -> None:
        pass

    @bus_signal(INTERFACE, _SETTINGS)
    def DriftDetected(self, settings: object) -> None:
        pass

    @bus_signal(dbus.PROPERTIES_IFACE, "sa{sv}as")
    def PropertiesChanged(self, interface: str, changed: object, invalidated: object) -> None:
        pass

    @_declared(dbus.service.method(dbus.PROPERTIES_IFACE, "s", "a{sv}"))
    def GetAll(self, interface: str) -> dict[str, Any]:
        return typed(self._values()) if interface in (INTERFACE, "") else {}

    @_declared(dbus.service.method(dbus.PROPERTIES_IFACE, "ss", "v"))
    def Get(self, interface: str, name: str) -> Any:
        if (value := self.GetAll(interface).get(name)) is None:
            raise dbus.DBusException(name, name="org.freedesktop.DBus.Error.UnknownProperty")
        return value

    @_declared(dbus.service.method(dbus.PROPERTIES_IFACE, "ssv", ""))
    def Set(self, interface: str, name: str, value: object) -> None:
        raise dbus.DBusException(name, name="org.freedesktop.DBus.Error.PropertyReadOnly")

    @_declared(dbus.service.method(dbus.INTROSPECTABLE_IFACE, "", "s"))
    def Introspect(self) -> str:
        """dbus-python leaves properties out."""
        opening = f'<interface name="{INTERFACE}">\n'
        rows = "".join(
            f'    <property name="{n}" type="{t}" access="read"/>\n' for n, t in PROPERTIES.items()
        )
        return str(super().Introspect(PATH, self.connection)).replace(opening, opening + rows)


def typed(values: Mapping[str, Any]) -> dict[str, Any]:
    """An empty list or mapping has no type until it is given one."""

    def wrapped(signature: str, value: Any) -> Any:
        if signature == "as":
            return dbus.Array(map(_text, value), signature="s")
        if signature == "a{ss}":
            return dbus.Dictionary({_text(k): _text(v) for k, v in value.items()}, signature="ss")
        return value

    return {name: wrapped(PROPERTIES[name], value) for name, value in values.items()}
