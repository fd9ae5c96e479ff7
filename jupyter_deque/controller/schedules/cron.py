"""The instants of a cron line in a time zone. cronsim follows Debian's cron where the clocks change."""

from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from jupyter_deque.model.errors import refuse

NEVER = 253402214400.0
"""In the year 9999. cronsim looks no further than 50 years ahead."""
_SHORT = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_HOW = "Write minute, hour, day, month and weekday, like 0 2 * * * for 02:00 each day."


def checked(cron: str, timezone: str, now: float) -> str:
    """The line, with five fields."""
    try:
        ZoneInfo(timezone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise refuse("timezone", f'There is no time zone "{timezone}". Name one such as Europe/Oslo or UTC.') from None
    line = " ".join(_SHORT.get(cron.strip().lower(), cron).split())
    if len(line.split()) != 5:
        raise refuse("cron", f'"{cron}" is not five fields. {_HOW}')
    try:
        if next_after(line, timezone, now) == NEVER:
            raise refuse("cron", f'"{cron}" never comes. {_HOW}')
        in_words(line, timezone)
    except (CronSimError, ValueError) as error:
        raise refuse("cron", f'{error} in "{cron}". {_HOW}') from None
    return line


def instants(cron: str, timezone: str, after: float) -> Iterator[float]:
    """Times that a change of the clocks has skipped all fall on one instant, which comes once."""
    for moment in CronSim(cron, datetime.fromtimestamp(after, ZoneInfo(timezone))):
        if moment.timestamp() > after:
            yield (after := moment.timestamp())


def next_after(cron: str, timezone: str, time: float) -> float:
    return next(instants(cron, timezone, time), NEVER)


@lru_cache(1000)
def in_words(cron: str, timezone: str) -> str:
    return f"{CronSim(cron, datetime.now()).explain()}, {timezone}"
