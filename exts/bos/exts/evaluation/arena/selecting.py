"""`auto_select_policy`: accepts a winner when a round ends."""

from collections.abc import Callable

from bos.core import BosError, Services
from bos.exts.evaluation.arena.options import Policy, options_of
from bos.exts.evaluation.arena.rounds import Candidate, Round
from bos.exts.evaluation.arena.settling import accept
from bos.exts.evaluation.arena.store import Rounds

_Rank = Callable[[Candidate], float | None]
"""The lowest wins. None if the candidate cannot be ranked."""

_RANKS: dict[Policy, _Rank] = {
    "first_passing": lambda each: int(each["id"]),
    "lowest_cost": lambda each: each["cost"],
    "lowest_latency": lambda each: each["latency"],
}


async def auto_select(services: Services, round_: Round) -> Round:
    """Whatever stands in the way leaves the round open, with the reason."""
    policy = options_of(services)["auto_select_policy"]
    if policy == "off" or round_["status"] != "open":
        return round_
    try:
        winner, judges = await _winner(services, round_, policy)
        await accept(services, round_["id"], winner["id"])
        said = f"{policy} accepted candidate {winner['id']} ({winner['model']})."
        if judges:
            said += f" The ranking includes a model's judgement ({', '.join(judges)}), which may be wrong."
    except BosError as error:
        said = f"{policy} accepted nothing. {error}"
    async with Rounds(services).changing(round_["id"]) as round_:
        round_["auto_select"] = said
    return round_


async def _winner(services: Services, round_: Round, policy: Policy) -> tuple[Candidate, list[str]]:
    """With the models whose judgement ranked it."""
    needed = options_of(services)["auto_select_min_passing"]
    passing = [each for each in round_["candidates"] if each["passed"]]
    if len(passing) < needed:
        raise BosError(f"{len(passing)} passed, and auto_select_min_passing is {needed}.")
    if policy == "eval_shadow":
        return await _best_by_scorecards(services, round_, passing, needed)
    ranked = [(place, at) for at, each in enumerate(passing) if (place := _RANKS[policy](each)) is not None]
    if not ranked:
        raise BosError("No candidate that passed has a known price.")
    return passing[min(ranked)[1]], []


async def _best_by_scorecards(
    services: Services, round_: Round, passing: list[Candidate], needed: int
) -> tuple[Candidate, list[str]]:
    from bos.exts.evaluation.shadow.ranking import model_scores

    scores = await model_scores(services, round_["chat_id"], round_["prompt"])
    ranked = [each for each in passing if each["model"] in scores]
    if len(ranked) < needed:
        raise BosError(
            f"{len(ranked)} of those that passed have a scorecard for this chat and prompt, and "
            f"auto_select_min_passing is {needed}. Run the round in the chat of a replayed turn, with its prompt. "
            "A variant with a prompt_prefix or another agent does not count."
        )
    judges = sorted({judge for each in ranked for judge in scores[each["model"]].judges})
    return max(ranked, key=lambda each: scores[each["model"]].quality), judges
