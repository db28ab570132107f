"""Moments as people type and read them, as the journal stores them, and waiting for one."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Callable, Iterator
from datetime import MAXYEAR, date, datetime, timedelta, timezone
from functools import cache, lru_cache

from tuneprof.errors import UsageError, quoted

_TWO_DIGITS = [f"{number:02}" for number in range(60)]
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_SPAN = (
    r"([0-9]{1,9}(?:\.[0-9]+)?) ?"
    r"(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?)"
)
_MOMENT = (
    r"(?P<day>[0-9]{4}-[0-9]{2}-[0-9]{2}|today|yesterday|tomorrow)?[ t]?"
    r"(?:(?P<hour>[0-9]{1,2})(?P<rest>:[0-9]{2}(?::[0-9]{2})?)"
    r" ?(?P<zone>z|utc|[-+][0-9]{2}:?[0-9]{2})?)?"
)
_FORMS = "write 14:05, 'yesterday 14:05', '2026-03-01 14:05' or '2h ago'"
_FUTURE_FORMS = "write 2h, 7d, 18:00, 'tomorrow 09:00' or '2030-03-01 14:05'"


def parse(text: str) -> str:
    """Read a past moment into the journal's form. A time of day is local unless it has a zone."""
    present = datetime.fromtimestamp(time.time(), timezone.utc)
    moment = _parsed(text, present, ahead=False)
    if moment > present:
        raise UsageError(f"{quoted(text)} is in the future", _FORMS)
    return moment.replace(microsecond=0, tzinfo=None).isoformat() + "Z"


def parse_seconds(text: str) -> float:
    """Read a past moment into seconds since 1970."""
    return seconds(parse(text))


def parse_future(text: str) -> int:
    """Read a future moment into seconds since 1970. A length of time counts from now."""
    present = datetime.fromtimestamp(time.time(), timezone.utc)
    moment = _parsed(text, present, ahead=True)
    if moment <= present:
        raise UsageError(f"{quoted(text)} is in the past", _FUTURE_FORMS)
    if moment.year == MAXYEAR:  # its end is past the calendar's in some zones
        raise UsageError(f"{quoted(text)} is too far away", _FUTURE_FORMS)
    return math.ceil(moment.timestamp())


def length(text: str) -> float:
    """Return the seconds in a length of time, such as 2h."""
    if (span := re.fullmatch(_SPAN, text.lower().strip())) is None:
        raise UsageError(f"{quoted(text)} is not a length of time", "write 90s, 45min, 2h or 7d")
    return float(span[1]) * _SECONDS[span[2][0]]


def end_of(duration: float | None, until: str | None) -> int:
    """Return the moment that `--for` or `--until` means, in seconds since 1970."""
    if until is not None and duration is None:
        return parse_future(until)
    if until is not None or duration is None:
        raise UsageError("--for and --until exclude each other")
    if not 1 <= duration < 10**10:
        raise UsageError("--for takes a second or more, and less than 300 years")
    return math.ceil(time.time() + duration)


def _parsed(text: str, present: datetime, ahead: bool) -> datetime:
    try:
        return _moment(" ".join(text.lower().split()), present, ahead).astimezone(timezone.utc)
    except (ValueError, OverflowError) as error:
        hint = _FUTURE_FORMS if ahead else _FORMS
        raise UsageError(f"{quoted(text)} is not a time", hint) from error


def _moment(text: str, present: datetime, ahead: bool) -> datetime:
    if span := re.fullmatch(rf"(?:in |\+)?{_SPAN}" if ahead else f"{_SPAN}(?: ago)?", text):
        length = timedelta(seconds=float(span[1]) * _SECONDS[span[2][0]])
        return present + length if ahead else present - length
    parts = re.fullmatch(_MOMENT, text)
    if parts is None or not (parts["day"] or parts["hour"]):
        raise ValueError(text)
    today = present.astimezone().date()
    named = {None: today, "today": today, "yesterday": today - timedelta(days=1)}
    named["tomorrow"] = today + timedelta(days=1)
    day = named.get(parts["day"]) or date.fromisoformat(parts["day"])
    zone = (parts["zone"] or "").replace(":", "").replace("z", "+0000").replace("utc", "+0000")
    clock = f"{parts['hour'] or 0:0>2}{parts['rest'] or ':00'}"
    moment = datetime.fromisoformat(f"{day}T{clock}" + (zone and f"{zone[:3]}:{zone[3:]}"))
    is_tomorrow = ahead and not parts["day"] and moment.astimezone(timezone.utc) <= present
    return moment + timedelta(days=1) if is_tomorrow else moment


def now() -> str:
    return stored(time.time())


def stored(seconds: float) -> str:
    """Give a moment the journal's form: UTC, which sorts as text."""
    whole, digits = math.floor(seconds), _TWO_DIGITS
    hour, minute, second = whole // 3600 % 24, whole // 60 % 60, whole % 60
    return f"{_date(whole // 86400)}T{digits[hour]}:{digits[minute]}:{digits[second]}Z"


@cache  # An audit has tens of thousands of moments, and strftime is slow.
def _date(day: int) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(day * 86400))


def seconds(stored: str) -> float:
    return datetime.fromisoformat(f"{stored[:-1]}+00:00").timestamp()


def span(seconds: float) -> str:
    """Show a length of time in its two largest units."""
    if seconds < 59.5:
        return "<1s" if 0 < seconds < 1 else f"{seconds:.0f}s"
    return _long_span(round(seconds))


@lru_cache(maxsize=1 << 14)  # An audit has each length many times.
def _long_span(seconds: int) -> str:
    minutes, rest = divmod(seconds, 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 24:
        return f"{hours // 24}d {hours % 24}h".removesuffix(" 0h")
    return (
        f"{hours}h {minutes}min".removesuffix(" 0min")
        if hours
        else f"{minutes}min {rest}s".removesuffix(" 0s")
    )


def local(stored: str) -> str:
    """Show a stored moment to people, in a form that `parse` takes."""
    try:
        moment = time.localtime(seconds(stored))
        if not 1000 <= moment.tm_year <= MAXYEAR:
            raise OverflowError
        return time.strftime("%Y-%m-%d %H:%M:%S %z", moment)
    except (ValueError, OverflowError):  # in this zone it is past an end of the calendar
        return stored.replace("T", " ").replace("Z", " +0000")


def local_by_day() -> Callable[[str], str]:
    """Give `local` for very many moments. It asks for the zone only at both ends of each day."""

    @cache
    def day_of(date: str) -> tuple[int, str, str, str] | None:
        first, last = local(f"{date}T00:00:00Z"), local(f"{date}T23:59:59Z")
        is_even = first[16:] == f":00{last[19:]}"  # one offset all day, of whole minutes
        return (minutes(first[11:16]), first[:10], last[:10], first[20:]) if is_even else None

    @cache
    def minutes(clock: str) -> int:
        return int(clock[:2]) * 60 + int(clock[3:])

    @cache
    def shown(stored: str) -> str:
        if (day := day_of(stored[:10])) is None:
            return local(stored)
        start, first_date, last_date, zone = day
        minute, digits = start + minutes(stored[11:16]), _TWO_DIGITS
        date = first_date if minute < 24 * 60 else last_date
        return f"{date} {digits[minute // 60 % 24]}:{digits[minute % 60]}{stored[16:19]} {zone}"

    return shown


def polling(seconds: float, pause: float) -> Iterator[None]:
    """Yield at once, and again after each pause, until that many seconds have passed."""
    deadline = time.monotonic() + seconds
    yield
    while time.monotonic() <= deadline:
        time.sleep(pause)
        yield
