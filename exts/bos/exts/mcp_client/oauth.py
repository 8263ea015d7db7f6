"""OAuth is the SDK's work. This keeps its tokens, and tells it who we are."""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from mcp.client.auth import OAuthClientProvider
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientInformationFull, OAuthClientMetadata, OAuthToken

from bos.core import check_format, read_text, write_atomically
from bos.exts.mcp_client.definition import Definition

CALLBACK_PORT = 46895
_VERSION = 1


class LoginFile:
    """It is written only with new tokens, so a login that fails leaves the last one in place."""

    def __init__(self, definition: Definition, *, afresh: bool = False) -> None:
        self.tokens: OAuthToken | None = None
        self._client: OAuthClientInformationFull | None = None
        self._definition = definition
        self._afresh = afresh

    async def get_tokens(self) -> OAuthToken | None:
        if not self._afresh:  # read each time, since another process may have refreshed them
            with suppress(ValueError, KeyError, TypeError):
                stored = self._stored()
                self._client = stored["client"] and OAuthClientInformationFull.model_validate(stored["client"])
                self._hold(OAuthToken.model_validate(stored["tokens"]))
        return self.tokens

    def _stored(self) -> dict[str, Any]:
        """Empty if it is missing or damaged, which a new login mends."""
        with suppress(OSError, ValueError, TypeError):
            stored = dict(json.loads(self._definition.login_file.read_bytes()))
            check_format(stored, self._definition.login_file, _VERSION)
            return stored
        return {}

    async def set_tokens(self, tokens: OAuthToken) -> None:
        self._stored()  # a newer BOS's login is not overwritten
        self._hold(tokens)
        client = self._client and self._client.model_dump(mode="json")
        content = json.dumps({"v": _VERSION, "tokens": tokens.model_dump(mode="json"), "client": client})
        self._definition.login_file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(self._definition.login_file, content.encode(), mode=0o600)

    def _hold(self, tokens: OAuthToken) -> None:
        self.tokens = tokens
        self._definition.services.secrets.add([tokens.access_token, tokens.refresh_token or ""])

    async def get_client_info(self) -> OAuthClientInformationFull | None:
        table = self._definition.table
        if "auth_client_id" not in table:
            return self._client
        secret = table.get("auth_client_secret")
        return OAuthClientInformationFull(
            client_id=table["auth_client_id"],
            client_secret=secret,
            token_endpoint_auth_method="client_secret_post" if secret else "none",
        )

    async def set_client_info(self, client_info: OAuthClientInformationFull) -> None:
        self._client = client_info


def provider(
    definition: Definition,
    storage: LoginFile,
    select_scopes: Callable[[list[str]], Awaitable[list[str]]],
    show: Callable[[str], Awaitable[None]] | None = None,
    receive: Callable[[], Awaitable[AuthorizationCodeResult]] | None = None,
    port: int = CALLBACK_PORT,
) -> OAuthClientProvider:
    metadata = OAuthClientMetadata.model_validate(
        {
            "client_name": "BOS",
            "redirect_uris": [f"http://127.0.0.1:{port}/callback"],
            "token_endpoint_auth_method": "none",
        }
    )
    url, metadata_url = definition.table["url"], definition.table.get("auth_client_metadata_url")
    try:
        return OAuthClientProvider(url, metadata, storage, show, receive, metadata_url, select_scopes=select_scopes)
    except ValueError:
        raise definition.error("`auth_client_metadata_url` should be https:// with a path. Correct it.") from None


def with_needed(definition: Definition, scopes: list[str]) -> list[str]:
    """`scopes`, and those that earlier calls were refused for."""
    file = definition.scopes_file
    return list(dict.fromkeys([*scopes, *(read_text(file).split() if file.exists() else ())]))


def stored_login(definition: Definition) -> OAuthClientProvider:
    """It refreshes tokens, but never opens a browser in the middle of a turn."""

    async def refuse(scopes: list[str]) -> list[str]:
        """Choosing scopes is the first step of a new login. A tool may need more of them than connecting does."""
        if definition.login_file.exists():
            write_atomically(definition.scopes_file, " ".join(with_needed(definition, scopes)).encode(), mode=0o600)
        raise definition.login_needed()

    return provider(definition, LoginFile(definition), refuse)
