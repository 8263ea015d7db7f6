"""The built-in scorers."""

from bos.core import Services
from bos.exts.evaluation.contract import Attempt, Score, pep_scorer


@pep_scorer(name="Command")
async def exit_status(attempt: Attempt, services: Services, command: str = "", timeout: float = 600) -> Score:
    """Passes if a shell command, run in the attempt's copy with the answer on its input, exits with 0."""
    from bos.exts.evaluation.verifying import verify

    return await verify(services, attempt, command, timeout)


@pep_scorer(name="Judge")
async def model_as_judge(
    attempt: Attempt, services: Services, model: str | None = None, rubric: str = "", pass_mark: float = 0.5
) -> Score:
    """A model's judgement of the answer and the changes, from 0 to 1. By default, `model` is the default agent's."""
    from bos.exts.evaluation.judging import judge

    return await judge(services, attempt, model, rubric, pass_mark)


@pep_scorer(name="Cost")
def cost(attempt: Attempt, at_most: float | None = None) -> Score:
    """What the attempt cost, in US dollars."""
    return _measure(attempt.outcome.cost, "USD", at_most)


@pep_scorer(name="Latency")
def latency(attempt: Attempt, at_most: float | None = None) -> Score:
    """How many seconds the attempt took."""
    return _measure(attempt.outcome.latency, "s", at_most)


def _measure(value: float | None, unit: str, at_most: float | None) -> Score:
    return Score(value, None if at_most is None else value is not None and value <= at_most, unit=unit)
