"""The detached process. It tells its starter how the start went, in one line of JSON on standard output."""

import contextlib
import json
import logging
import os
import sys

from bos import posix
from bos.cli.gateway.control import Started
from bos.cli.gateway.log_file import capturing_output
from bos.cli.gateway.serving import serve
from bos.cli.gateway.state import Options
from bos.core import BosError, ConfigError, describe_exception

logger = logging.getLogger("bos.gateway")


def main() -> None:
    if posix.fork():  # so the gateway is nobody's child, and leads no session that a terminal could join
        os._exit(0)
    options = Options(*json.load(sys.stdin))
    starter = open(os.dup(1), "w")  # noqa: SIM115 - closed by `report`

    def report(**outcome: object) -> None:
        with contextlib.suppress(BrokenPipeError), starter:
            print(f"\n{json.dumps(outcome)}", file=starter)

    def on_start(started: Started) -> None:
        report(**{**started._asdict(), "state": started.state.as_json()})

    with contextlib.ExitStack() as cleanup:
        try:
            cleanup.enter_context(capturing_output(options.load().bos_dir))
            serve(options, on_start)
        except Exception as error:
            text = describe_exception(error)
            logger.error("%s", text, exc_info=not isinstance(error, BosError))
            if not starter.closed:
                report(error=text, in_config=isinstance(error, ConfigError))
    os._exit(0)  # a thread that an extension left behind must not keep the process


if __name__ == "__main__":
    main()
