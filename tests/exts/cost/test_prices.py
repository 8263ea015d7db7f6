import json
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot

from bos.core import Request
from bos.exts.cost import prices

USAGE = {"prompt_tokens": 1000, "completion_tokens": 100}
NAMES = {
    "prompt_tokens": "input_tokens",
    "completion_tokens": "output_tokens",
    "cached_tokens": "cache_read_tokens",
    "cache_write_tokens": "cache_write_tokens",
    "reasoning_tokens": "output_reasoning_tokens",
}


def listed(provider, model, usage, at=None):
    counts = genai_prices.Usage(**{NAMES[key]: count for key, count in usage.items()})
    price = genai_prices.calc_price(counts, model, provider_id=provider, genai_request_timestamp=at)
    return pytest.approx(float(price.total_price), rel=1e-12)


@pytest.fixture
def cost(bos_app):
    services = bos_app().services
    return lambda model, usage=USAGE: services.cost([Request(model, usage)])


@pytest.fixture
def clock(monkeypatch):
    """Sets the time. Nothing is stored, since the cache would hold rates for another day."""
    monkeypatch.setattr(prices, "write_cache", lambda name, value: None)
    return lambda moment: monkeypatch.setattr(time, "time", moment.timestamp)


def test_every_model_costs_what_the_library_says(cost, clock):
    clock(now := datetime.now(UTC))
    parts = {"cached_tokens": 300, "cache_write_tokens": 200, "completion_tokens": 70, "reasoning_tokens": 20}
    for provider in get_snapshot().providers:
        for model in (each.id for each in provider.models if provider.find_model(each.id)):
            for size in 1000, 200_000, 200_001, 900_000:
                usage = {"prompt_tokens": size, **parts}
                assert cost(f"{provider.id}/{model}", usage) == listed(provider.id, model, usage, now), model


def test_cached_rates_end_when_the_price_changes(cost, clock):
    start = datetime(2024, 12, 1, tzinfo=UTC)
    moments = [start + timedelta(hours=17.5 * step) for step in range(1100)]
    for moment in *moments, start:
        clock(moment)
        for provider, model in ("deepseek", "deepseek-chat"), ("deepseek", "deepseek-flash"), ("openai", "o3"):
            assert cost(f"{provider}/{model}") == listed(provider, model, USAGE, moment)


@pytest.mark.parametrize(
    ("prefix", "provider"),
    {
        **{name: name for name in ("anthropic", "cerebras", "groq", "mistral", "openrouter", "together")},
        "openai-responses": "openai",
        "gemini": "google",
        "moonshot": "moonshotai",
        "xai": "x-ai",
        "litellm/bedrock": "aws",
    }.items(),
)
def test_our_prefixes_are_known(cost, prefix, provider):
    models = next(each for each in get_snapshot().providers if each.id == provider).models
    model = next(each.id for each in models if each.is_match(each.id))
    assert cost(f"{prefix}/{model}") == listed(provider, model, USAGE)


def test_free_and_unknown_models(cost):
    assert cost("local/any") == cost("ollama/gpt-4o", {}) == 0
    for model in "openai/my-own", "openai/claude-sonnet-4-5", "acme/gpt-4o", "":
        assert cost(model) is None
    assert cost("openai/gpt-4o", {}) is None


def test_a_warm_run_does_not_import_the_library(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    program = f"""
import json, sys
from bos.exts.cost.prices import bos_price
print(json.dumps([bos_price("openai/gpt-5.5", {USAGE}), bos_price("openai/x", {USAGE}), "genai_prices" in sys.modules]))
"""
    cold, warm = (json.loads(subprocess.check_output([sys.executable, "-c", program])) for _ in range(2))
    assert cold == [listed("openai", "gpt-5.5", USAGE), None, True]
    assert warm == [cold[0], None, False]
    assert list(tmp_path.rglob(f"prices-*-{genai_prices.__version__}.json"))


def test_a_models_name_may_hold_slashes(cost):
    model = "accounts/fireworks/models/gpt-oss-120b"
    assert cost(f"fireworks/{model}") == cost(f"litellm/fireworks_ai/{model}") == listed("fireworks", model, USAGE)


def test_a_server_that_is_only_named_after_a_vendor_has_no_price():
    assert prices.bos_price("openai/gpt-4o", {"prompt_tokens": 10})
    assert prices.bos_price("local-openai/gpt-4o", {"prompt_tokens": 10}) is None
