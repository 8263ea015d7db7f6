"""What shadow evals know of how models did on one message."""

from statistics import fmean

from bos.core import Services, clean_text, run_in_thread
from bos.exts.evaluation.shadow.formats import prompt_text
from bos.exts.evaluation.shadow.storage import Store


async def model_scores(services: Services, chat_id: str, prompt: str) -> dict[str, float]:
    """Each model's mean quality, from 0 to 1, in the scorecards of that chat and message. The original's is one."""
    store, wanted = Store(services), services.secrets.redact(clean_text(prompt)).strip()
    captures = await run_in_thread(lambda: list(store.captures(store.names(chat_id))))
    qualities: dict[str, list[float]] = {}
    for capture in (each for each in captures if prompt_text(each["prompt"]).strip() == wanted):
        cards = [card for card in await store.scorecards(capture["id"]) if card["status"] == "scored"]
        # Every card repeats the original, which must count once.
        for side in (*(card["original"] for card in cards[-1:]), *(card["replay"] for card in cards)):
            if side and side["quality"] is not None:
                qualities.setdefault(side["model"], []).append(side["quality"])
    return {model: fmean(values) for model, values in qualities.items()}
