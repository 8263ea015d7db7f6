"""When a cron expression is next due."""

from datetime import datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from cronsim import CronSim, CronSimError

from bos.core import ConfigError, did_you_mean

_FORM = 'Give minute, hour, day, month and weekday, such as "0 9 * * mon-fri".'
_NAMED = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * sun",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def next_time(cron: str, timezone: str, after: float) -> datetime:
    """Raises `ConfigError` if there is none."""
    try:
        zone = ZoneInfo(timezone)
    except (ZoneInfoNotFoundError, ValueError, OSError, RecursionError):
        hint = did_you_mean(timezone, available_timezones(), list_choices=False) or ' Give one such as "Europe/Paris".'
        raise ConfigError(f"There is no timezone {timezone!r}.{hint}") from None
    if cron.startswith("@"):
        if cron not in _NAMED:
            raise ConfigError(f"There is no cron shorthand {cron!r}.{did_you_mean(cron, _NAMED)}")
        cron = _NAMED[cron]
    if len(cron.split()) != 5:  # cronsim would take a sixth for seconds
        raise ConfigError(f"The cron expression {cron!r} does not have five fields. {_FORM}")
    try:
        # In an hour that the clocks repeat, cronsim may answer with a time from its first round.
        return next(due for due in CronSim(cron, datetime.fromtimestamp(after, zone)) if due.timestamp() > after)
    except (CronSimError, ValueError) as error:
        raise ConfigError(f"The cron expression {cron!r} is wrong: {str(error).lower()}. {_FORM}") from None
    except StopIteration:
        raise ConfigError(f"The cron expression {cron!r} is never due. {_FORM}") from None
