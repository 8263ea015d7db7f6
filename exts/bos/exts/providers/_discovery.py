"""Asks a server which models it has."""

import asyncio
import contextlib
import re
from typing import Any, Literal, NamedTuple, cast

import orjson

from bos.core import ConfigError, ProviderError, Services, clean_text, did_you_mean
from bos.exts.providers._endpoint import Endpoint, Settings, Vendor, locate, parse_address
from bos.exts.providers._http import send
from bos.exts.providers._wire import parse_json
from bos.exts.providers._written import written

Kind = Literal["ollama", "openai-compat"]

_SECONDS = 20
_DETAIL_SECONDS = 5
_AT_ONCE = 8
_SMALLEST_WINDOW = 256
# vLLM and NIM; OpenRouter and Together; Groq; Mistral; Anthropic.
_WINDOW_FIELDS = ("max_model_len", "context_length", "context_window", "max_context_length", "max_input_tokens")


class Model(NamedTuple):
    id: str
    context_window: int | None
    details: str = ""
    chats: bool = True


class Discovered(NamedTuple):
    endpoint: Endpoint
    models: list[Model]
    ready: bool | None
    """None if the server has no readiness endpoint."""


async def discover(
    services: Services, kind: Kind, profile: str | None, base_url: str | None, api_key: str | None
) -> Discovered:
    endpoint = _endpoint(services, kind, profile, base_url, api_key)
    ready = await _readiness(services, endpoint) if kind == "openai-compat" else None
    try:
        listing = await _json(services, endpoint, "/models", _SECONDS)
    except ProviderError as error:
        if ready is False:
            raise ProviderError(f"{endpoint.address.origin} is not ready yet. Try again later.") from None
        raise ProviderError(str(error).replace(" Check the model's name.", "")) from None
    rows = listing.get("data", "") if isinstance(listing, dict) else listing  # Together gives a bare list
    if not isinstance(rows, list | None):  # Ollama gives null when it has no model
        raise ProviderError(f"{endpoint.address.origin} did not answer with a list of models. {endpoint.url_advice}")
    by_id = {clean_text(row["id"]): row for row in rows or () if isinstance(row, dict) and _is_text(row.get("id"))}
    models = [Model(name, _listed_window(row)) for name, row in by_id.items()]
    return Discovered(endpoint, await _described(services, endpoint, models) if kind == "ollama" else models, ready)


class _AskedEndpoint(Endpoint):
    """One that flags may have given."""

    @property
    def url_advice(self) -> str:
        return "Check the address, which usually ends in /v1, or give --base-url."

    @property
    def key_advice(self) -> str:
        return "Check the key, or give --api-key."


def _endpoint(
    services: Services, kind: Kind, profile: str | None, base_url: str | None, api_key: str | None
) -> Endpoint:
    if base_url is not None and not parse_address(base_url):
        raise ConfigError("--base-url should be http:// or https:// and a host. Correct it.")
    name = profile or ("ollama" if kind == "ollama" else "")
    known = {*services.llm.catalog.profiles, *services.registry.names("ep_provider")}
    if name in known:
        vendor, settings = _configured(services, name, base_url, has_key=api_key is not None)
    elif base_url:
        vendor, settings = _keyless(name, base_url), {}
    elif name:
        raise ConfigError(f"There is no provider {name!r}.{did_you_mean(name, known)} For a new one, give --base-url.")
    else:
        raise ConfigError("Give --base-url, or --profile with the id of a provider.")
    settings |= {key: value for key, value in {"base_url": base_url, "api_key": api_key}.items() if value is not None}
    found = locate(vendor, services, cast(Settings, settings))
    address = found.address
    speaks_messages = vendor.key_variable == "ANTHROPIC_API_KEY"
    if (kind == "ollama" or speaks_messages) and not address.base.endswith("/v1"):
        address = address._replace(base=f"{address.base}/v1")
    return _AskedEndpoint(found.vendor, address, True, found.key, found.settings)


def _keyless(name: str, base_url: str) -> Vendor:
    return Vendor(name or "the server", base_url, key_variable="", needs_key=False)


def _configured(services: Services, name: str, base_url: str | None, *, has_key: bool) -> tuple[Vendor, dict[str, Any]]:
    """A provider's key and headers go to its own server only."""
    vendor, settings, keys = written(services, f"{name}/model")
    if vendor is None:
        raise ConfigError(f"The provider {name!r} has no list of models to ask for. Give --base-url alone.")

    def expanded(setting: str) -> Any:
        table, _, key = keys[setting].rpartition(".")
        return services.expand.in_settings_now({key: settings[setting]}, table)[key]

    def expand(*names: str) -> dict[str, Any]:
        return {each: expanded(each) for each in names if each in settings}

    settings |= expand("base_url")
    if base_url:
        own = locate(vendor._replace(needs_key=False), services, cast(Settings, settings | {"api_key": "unused"}))
        if (asked := parse_address(base_url)) and asked.origin != own.address.origin:
            return _keyless(name, base_url), {}
    return vendor, settings | expand("extra_headers", *(() if has_key else ["api_key"]))


async def _json(services: Services, endpoint: Endpoint, path: str, seconds: float, request: Any = None) -> Any:
    """An empty string if the answer is not JSON."""
    headers = {"accept": "application/json"} | ({"content-type": "application/json"} if request else {})
    if endpoint.address.host == "api.anthropic.com":
        headers |= {"x-api-key": endpoint.key, "anthropic-version": "2023-06-01"}
    elif endpoint.key:
        headers["authorization"] = f"Bearer {endpoint.key}"
    headers |= {name.lower(): value for name, value in endpoint.settings.get("extra_headers", {}).items()}
    content, answer = orjson.dumps(request) if request else None, bytearray()
    try:
        async with asyncio.timeout(seconds), send(services, endpoint, path, headers, content) as body:
            while (chunk := await body.read()) is not None:
                answer += chunk
    except TimeoutError:
        raise ProviderError(f"{endpoint.address.origin} did not answer in {seconds} s. Is it running?") from None
    with contextlib.suppress(ValueError, RecursionError):
        return parse_json(bytes(answer))
    return ""


async def _readiness(services: Services, endpoint: Endpoint) -> bool | None:
    """NVIDIA NIM answers 200 once its model is loaded, and 503 until then."""
    try:
        await _json(services, endpoint, "/health/ready", _DETAIL_SECONDS)
    except ProviderError as error:
        return False if error.status == 503 else None
    return True


async def _described(services: Services, endpoint: Endpoint, models: list[Model]) -> list[Model]:
    """With what Ollama's own API knows of each. A model that it does not describe stays as it is."""
    root = endpoint.address._replace(base=endpoint.address.base.removesuffix("/v1"))
    native, turns = (
        _AskedEndpoint(endpoint.vendor, root, True, endpoint.key, endpoint.settings),
        asyncio.Semaphore(_AT_ONCE),
    )

    async def describe(model: Model) -> Model:
        async with turns:
            try:
                return _as_shown(
                    model, await _json(services, native, "/api/show", _DETAIL_SECONDS, {"model": model.id})
                )
            except (ProviderError, AttributeError, TypeError):  # no answer, or one of another shape
                return model

    return await asyncio.gather(*map(describe, models))


def _as_shown(model: Model, shown: Any) -> Model:
    info, details, abilities = (
        shown.get("model_info") or {},
        shown.get("details") or {},
        shown.get("capabilities") or [],
    )
    own = re.search(r"^num_ctx\s+(\d{1,9})\s*$", shown.get("parameters") or "", re.MULTILINE)
    native = info.get(f"{info.get('general.architecture')}.context_length")
    words = [details.get("parameter_size"), details.get("quantization_level"), *abilities]
    return Model(
        model.id,
        _window(own and int(own[1]), native, model.context_window),
        " ".join(str(word) for word in words if _is_text(word) and word != "completion"),
        chats="embedding" not in abilities or "completion" in abilities,
    )


def _listed_window(row: dict[str, Any]) -> int | None:
    meta = row["meta"] if isinstance(row.get("meta"), dict) else {}  # llama.cpp
    return _window(*map(row.get, _WINDOW_FIELDS), meta.get("n_ctx"), meta.get("n_ctx_train"))


def _window(*candidates: object) -> int | None:
    return next((each for each in candidates if isinstance(each, int) and _SMALLEST_WINDOW <= each < 2**31), None)


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip()) and value.isprintable()
