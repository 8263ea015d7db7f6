"""What shadow evals know of how models did on one message."""

from statistics import fmean
from typing import NamedTuple

from bos.core import Services, clean_text, run_in_thread
from bos.exts.evaluation.shadow.formats import Capture, Side, Variant, judges_of, prompt_text
from bos.exts.evaluation.shadow.storage import Store


class ModelScore(NamedTuple):
    quality: float
    """The mean, from 0 to 1."""
    judges: list[str]
    """The models whose judgement is part of it."""


async def model_scores(services: Services, chat_id: str, prompt: str) -> dict[str, ModelScore]:
    """From the scorecards of that chat and message: the original, and the variants that changed only the model."""
    store, wanted = Store(services), services.secrets.redact(clean_text(prompt)).strip()
    captures = await run_in_thread(lambda: list(store.captures(store.names(chat_id))))
    marked: dict[str, list[tuple[float, Side]]] = {}
    for capture in (each for each in captures if prompt_text(each["prompt"]).strip() == wanted):
        cards = [card for card in await store.scorecards(capture["id"]) if card["status"] == "scored"]
        replays = (card["replay"] for card in cards if _changes_only_the_model(card["variant"], capture))
        # Every card repeats the original, which must count once.
        for side in (*(card["original"] for card in cards[-1:]), *replays):
            if side and side["quality"] is not None:
                marked.setdefault(side["model"], []).append((side["quality"], side))
    return {
        model: ModelScore(fmean(quality for quality, _ in pairs), judges_of(side for _, side in pairs))
        for model, pairs in marked.items()
    }


def _changes_only_the_model(variant: Variant, capture: Capture) -> bool:
    return "prompt_prefix" not in variant and variant.get("agent", capture["agent"]) == capture["agent"]
