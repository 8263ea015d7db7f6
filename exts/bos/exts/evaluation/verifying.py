"""Scores an attempt by a command's exit status."""

from bos.core import BosError, Secrets, Services
from bos.exts.evaluation.contract import Attempt, Score
from bos.exts.evaluation.isolation import app_in
from bos.exts.shell.contract import confined_like_bash, environment, run_with_input

_KEPT_CHARACTERS = 4000


async def verify(services: Services, attempt: Attempt, command: str, timeout: float) -> Score:
    if not command.strip():
        raise BosError("The Command scorer has nothing to run. Set `command` in [exts.pep_scorer.Command].")
    if not (copy := attempt.copy):
        raise BosError("The Command scorer needs a copy of the workspace, and this run has none.")
    await copy.ready(for_commands=True)
    async with app_in(copy, services) as app:  # what the command runs was written by a model
        argv = await confined_like_bash(app.services, ["bash", "-c", "--", copy.relocate(command)])
    env = {name: copy.relocate(value) for name, value in environment(services).items()}
    answer, kept = attempt.outcome.answer, Secrets.MAX_LENGTH + 4 * _KEPT_CHARACTERS
    code, output = await run_with_input(argv, copy.workspace, env, timeout, answer, kept_bytes=kept)
    end = services.secrets.redact(output)[-_KEPT_CHARACTERS:].strip()
    status = f"timed out after {timeout:g} s" if code is None else f"exit code {code}"
    return Score(float(code == 0), code == 0, f"{end}\n[{status}]".lstrip())
