"""What a scorer is given, and what it returns."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from bos.core import BosError, ExtensionPoint, Services

if TYPE_CHECKING:
    from bos.exts.evaluation.isolation import Copy, Outcome


class Attempt(NamedTuple):
    """What a scorer judges."""

    prompt: str
    outcome: Outcome
    copy: Copy | None = None
    """Where it ran, if that still exists. Await its `ready()` before you read its `workspace`."""
    reference: str | None = None
    """An answer to compare with, such as the original run's."""


class Score(NamedTuple):
    """A scorer's verdict."""

    value: float | None
    """From 0 to 1 for quality, higher being better; or a measure in `unit`, lower being better. None if unknown."""
    passed: bool | None = None
    """None if the scorer sets no bar."""
    detail: str = ""
    unit: str = ""
    """Empty for quality."""
    judged_by: str | None = None
    """The model whose judgement this is. Whatever shows the score must say so, as `summary` does."""

    @property
    def summary(self) -> str:
        verdict = {True: "passed", False: "failed", None: ""}[self.passed]
        is_plain = (
            self.passed is not None and not self.unit and self.value in (None, self.passed) and not self.judged_by
        )
        figure = "" if is_plain else "unknown" if self.value is None else f"{self.value:.3g} {self.unit}".strip()
        text = ", ".join(filter(None, [verdict, figure]))
        return f"{text} (a model's judgement: {self.judged_by})" if self.judged_by else text


pep_scorer = ExtensionPoint(
    "pep_scorer", "Marks the work of a model: given an `attempt`, returns a `Score`.", supplied=["attempt"]
)


async def score(services: Services, scorer: str, attempt: Attempt, **settings: Any) -> Score:
    """`settings` go over `[exts.pep_scorer.<scorer>]`. A scorer that breaks gives a failing score with no value.

    The built-in ones are `Command` (`command`, `timeout`), `Judge` (`model`, `rubric`, `pass_mark`), `Cost` and
    `Latency` (each `at_most`).
    """
    try:
        result = await services.registry.invoke(pep_scorer.name, scorer, attempt=attempt, **settings)
        if not isinstance(result, Score):
            raise BosError(f"The scorer {scorer} must return a Score, not {type(result).__name__}.")
    except BosError as error:
        result = Score(None, False, str(error))
    return result._replace(detail=services.secrets.redact(result.detail))
