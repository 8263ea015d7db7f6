"""`[options.automation]`."""

from typing import Annotated, NotRequired

from typing_extensions import TypedDict

from bos.core import About

CONCURRENT_RUNS = "options.automation.concurrent_runs"
DEFAULT_CONCURRENT_RUNS = 4
SECTION = "options.automation.jobs"
DEFAULTS = {"timezone": "UTC", "actor": None, "channel": None, "channel_chat": None, "catch_up": True}


class ScheduledJob(TypedDict):
    name: Annotated[str, About("Names the schedule and its runs: up to 64 letters, digits, `_` and `-`.")]
    cron: Annotated[str, About("When it runs: minute, hour, day, month and weekday.")]
    prompt: Annotated[str, About("What the actor is asked, in a new chat each time.")]
    timezone: NotRequired[Annotated[str, About("The IANA zone of `cron`.", default=DEFAULTS["timezone"])]]
    actor: NotRequired[Annotated[str, About("Who is asked, if not the main actor.")]]
    channel: NotRequired[Annotated[str, About("The `channel_id` that the answer is delivered to.")]]
    channel_chat: NotRequired[Annotated[str | int, About("The chat on that channel, such as a Telegram chat's id.")]]
    catch_up: NotRequired[
        Annotated[bool, About("Whether missed runs are made up for, by one late run.", default=DEFAULTS["catch_up"])]
    ]
