"""The time from which a job may start. The forms are Slurm's, with durations and ISO 8601's offsets beside them."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from jupyter_deque.model.units import parse_duration

_FURTHEST = timedelta(days=3650)
_HOURS = {"midnight": 0, "elevenses": 11, "noon": 12, "fika": 15, "teatime": 16}
_CLOCK = (
    rf"(?P<named>{'|'.join(_HOURS)})"
    r"|(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::(?P<second>\d\d))?|(?= *[ap]m))(?: *(?P<half>[ap]m))?"
)
_DAY = (
    r"(?P<word>today|tomorrow)|(?P<iso>\d{4}-\d\d-\d\d)"
    r"|(?P<month>\d\d?[./]|\d\d)(?P<day>\d\d?)(?:[./]?(?P<year>\d\d))?"
)
_FORMS = [re.compile(form, re.ASCII) for form in (rf"(?:{_DAY})?[ t-]*(?:{_CLOCK})?", rf"(?:{_CLOCK})[ -]*(?:{_DAY})")]
_MEND = "Write it like 18:00, tomorrow, 2027-03-01T09:30 or now+2h."


def zone_of(name: str, offset_s: int) -> tzinfo:
    """By its name if this host knows that, so that a change of the clocks is allowed for."""
    with suppress(KeyError, ValueError, OSError):
        return ZoneInfo(name)
    return timezone(timedelta(seconds=offset_s))


def begin_at(text: str, now: datetime) -> datetime:
    """In the zone of `now`, unless it names an offset. A time without a day is the next of its kind."""
    try:
        when = _read(text.strip().lower(), now)
    except (ValueError, OverflowError):
        when = None
    if when is None:
        raise ValueError(f'"{text[:40]}" is not a time. {_MEND}')
    if when - now > _FURTHEST:
        raise ValueError(f'"{text[:40]}" is more than {_FURTHEST.days} days away. {_MEND}')
    return when


def readable(text: str) -> str:
    begin_at(text, datetime.now(UTC))
    return text


def _read(text: str, now: datetime) -> datetime | None:
    if match := re.fullmatch(r"now(?: *([+-]) *(.+))?|(\+)? *(\d[\d.]* *[wdhms][a-z\d. ]*)", text):
        later_s = _seconds(match[2] or match[4] or "0") * (-1 if match[1] == "-" else 1)
        return datetime.fromtimestamp(now.timestamp() + later_s, now.tzinfo)
    if re.fullmatch(r"\d{4}-\d\d-\d\d[t ][\d:.]+(z|[+-][\d:]+)?", text):
        when = datetime.fromisoformat(text.upper())
        return when if when.tzinfo else when.replace(tzinfo=now.tzinfo)
    if zoned := re.fullmatch(r"(.*(?::\d\d|[ap]m|noon|midnight)) *(z|[+-]\d\d:\d\d|\+\d\d(?:\d\d)?)", text):
        # After a minus it needs its colon, since 18:00-0301 has a day.
        text, now = zoned[1], now.astimezone(time.fromisoformat(f"00:00{zoned[2].upper()}").tzinfo)
    parts = next((match for form in _FORMS if text.strip(" t-") and (match := form.fullmatch(text))), None)
    if not parts:
        return None
    moments = [datetime.combine(day, _clock(parts), now.tzinfo) for day in _days(parts, now.date())]
    return next((when for when in moments if when > now), moments[-1]) if moments else None


def _seconds(text: str) -> float:
    """As in Slurm, a bare number is of seconds."""
    if match := re.fullmatch(r"(\d{1,12}) *(w|weeks?)?", text):
        return int(match[1]) * (7 * 86400 if match[2] else 1)
    return parse_duration(text)


def _clock(parts: re.Match[str]) -> time:
    hour = _HOURS.get(parts["named"]) or int(parts["hour"] or 0)
    if parts["half"]:
        if hour > 12:
            raise ValueError
        hour = hour % 12 + (12 if parts["half"] == "pm" else 0)
    return time(hour, int(parts["minute"] or 0), int(parts["second"] or 0))


def _days(parts: re.Match[str], today: date) -> list[date]:
    """Those that it may mean, the earliest first."""
    tomorrow = today + timedelta(days=1)
    if parts["iso"]:
        return [date.fromisoformat(parts["iso"])]
    if not parts["month"]:
        return {"today": [today], "tomorrow": [tomorrow]}.get(parts["word"], [today, tomorrow])
    days = []
    for year in [2000 + int(parts["year"])] if parts["year"] else range(today.year, today.year + 5):
        with suppress(ValueError):  # not each year has a 29 February
            days.append(date(year, int(parts["month"].rstrip("./")), int(parts["day"])))
    return days


def in_words(when: datetime) -> str:
    return when.isoformat(" ", "seconds" if when.second else "minutes")
