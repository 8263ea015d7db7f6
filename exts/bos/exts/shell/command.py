"""One command: its process, its output, and how it ended in words."""

import errno
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path

from bos.core import ToolError
from bos.exts.shell.output import Capture
from bos.exts.shell.process import run_process
from bos.exts.shell.redacting import Redactor


class TimedOutError(ToolError):
    """The command was killed, and what it printed is still to be reported."""


@dataclass
class Command:
    argv: list[str]
    cwd: Path
    env: dict[str, str]
    timeout: float | None
    redactor: Redactor
    output: Capture
    guard: AbstractAsyncContextManager[object]

    async def run(self, watch: Callable[[str], None] | None = None) -> str:
        """How it ended. Raises `ToolError` if it could not start, or ran out of time."""

        def receive(data: bytes, *, final: bool = False) -> None:
            if text := self.redactor.feed(data, final=final):
                self.output.add(text)
                if watch:
                    watch(text)

        try:
            async with self.guard:
                code, left_processes = await run_process(self.argv, self.cwd, self.env, self.timeout, receive)
        except OSError as error:
            advice = " Put long text in a file first." if error.errno == errno.E2BIG else ""
            raise ToolError(f"the command could not start: {error}.{advice}") from None
        finally:
            receive(b"", final=True)
        if code is None:
            raise TimedOutError(f"the command timed out after {self.timeout:g} s, and was killed.")
        status = f"exit code {code}" if code >= 0 else f"killed by signal {-code}"
        if left_processes:
            status += "; processes that it left were killed. To keep one, run it with background=true and no `&`"
        return status

    def report(self, status: str) -> str:
        """The output that the model has not read yet, and `status` on a line of its own."""
        text = self.output.take().removesuffix("\n")
        return f"{text}\n[{status}]" if text else f"[{status}]"
