"""Reads a model's rates out of genai-prices, as JSON."""

from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta
from typing import TypedDict

from genai_prices import Usage, calc_price
from genai_prices.types import (
    ModelInfo,
    ModelPrice,
    StartDateConstraint,
    TieredPrices,
    TimeOfDateConstraint,
    calc_unit_price,
)


class Listing(TypedDict):
    tiers: list[dict[str, float]]
    """Dollars for a million tokens and for a request, when the prompt is `above` a size. Empty if unknown."""
    since: float
    until: float | None


def look_up(provider: str, name: str, now: float) -> Listing:
    moment = datetime.fromtimestamp(now, UTC)
    try:
        found = calc_price(Usage(input_tokens=0), name, provider_id=provider, genai_request_timestamp=moment)
        # The list matches any part of a name, but "local-openai" is the user's own server, with prices of its own.
        vendor = found.provider.id
        if (vendor in provider or "-" in provider) and provider not in (vendor, f"{vendor}_ai", f"{vendor}ai"):
            raise LookupError(provider)
    except LookupError:
        return {"tiers": [], "since": 0, "until": None}
    tiered = (each for each in vars(found.model_price).values() if isinstance(each, TieredPrices))
    starts = sorted({0, *(tier.start for each in tiered for tier in each.tiers)})
    changes = [each.timestamp() for each in _changes(found.model, moment)]
    return {
        "tiers": [_rates(found.model_price, start) for start in starts],
        "since": max((each for each in changes if each <= now), default=0),
        "until": min((each for each in changes if each > now), default=None),
    }


def _rates(prices: ModelPrice, above: int) -> dict[str, float]:
    def rate(*keys: str) -> float:
        """A kind of token with no price of its own costs what the wider kind does."""
        price = next((each for key in keys if (each := getattr(prices, key)) is not None), None)
        return float(calc_unit_price(price, 1, above + 1, 1))

    return {
        "above": above,
        "input": rate("input_mtok"),
        "cache_read": rate("cache_read_mtok", "input_mtok"),
        "cache_write": rate("cache_write_mtok", "input_mtok"),
        "output": rate("output_mtok"),
        "reasoning": rate("output_reasoning_mtok", "output_mtok"),
        "request": rate("requests_kcount") / 1000,
    }


def _changes(model: ModelInfo, around: datetime) -> Iterator[datetime]:
    """The moments at which other prices may take effect."""
    for constraint in (each.constraint for each in model.prices) if isinstance(model.prices, list) else ():
        if isinstance(constraint, StartDateConstraint):
            yield datetime.combine(constraint.start_date, time(), UTC)
        elif isinstance(constraint, TimeOfDateConstraint):
            for edge in constraint.start_time, constraint.end_time:
                today = datetime.combine(around, edge, edge.tzinfo or UTC)
                yield from (today + timedelta(days) for days in range(-2, 3))
