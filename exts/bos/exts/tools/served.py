"""The file tools for MCP clients. Nobody is there to approve, so what an agent would ask for is refused."""

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from typing import NamedTuple

from bos.core import Secrets, ToolContext, ToolError, run_in_thread
from bos.exts.mcp_server.contract import allowed_roots, pep_mcp_tool
from bos.exts.tools.access import policy_of, real_path
from bos.exts.tools.events import reported
from bos.exts.tools.globs import split_folder
from bos.exts.tools.ignoring import DEFAULT_IGNORE
from bos.exts.tools.path_policy import PathPolicy, is_within
from bos.exts.tools.reading import read_page
from bos.exts.tools.searching import TIMEOUT, Search

_PAGE_BYTES = 30_000
_STATE = ".bos"  # any workspace's, not only this one's


class _Scope(NamedTuple):
    roots: list[str]
    policy: PathPolicy
    secrets: Secrets

    def admit(self, path: str) -> str:
        real = real_path(self.policy, path)
        if not any(is_within(real, root) for root in self.roots):
            raise ToolError(f"{path[:200]} is outside allowed_roots. Use a path in: {', '.join(self.roots)}")
        if self.policy.is_secret(real) or self.policy.is_secret(path) or _STATE in real.casefold().split(os.sep):
            raise ToolError(f"{path[:200]} may hold secrets or BOS's own state, so it is not served.")
        return real

    def search(self, path: str) -> Search:
        return Search(self.admit(path), self.policy, [*DEFAULT_IGNORE, _STATE], TIMEOUT, self.secrets)


async def _scope(context: ToolContext) -> _Scope:
    return await context.services.resource(_Scope, partial(_new_scope, context))


@asynccontextmanager
async def _new_scope(context: ToolContext) -> AsyncIterator[_Scope]:
    policy = policy_of(context)
    policy = policy._replace(private_paths=[*policy.private_paths, policy.outputs])
    yield _Scope(allowed_roots(context.services), policy, context.services.secrets)


@contextmanager
def _in_served_names() -> Iterator[None]:
    """The shared code's advice names an agent's tools."""
    try:
        yield
    except ToolError as error:
        raise ToolError(str(error).replace("with GlobSearch", "with glob").replace("ReadFile.", "view.")) from None


@pep_mcp_tool(parallel_safe=True, read_only=True)
async def view(path: str, line_offset: int = 0, limit: int = 500, byte_offset: int = 0, *, context: ToolContext) -> str:
    """Read a text file.

    Args:
        path: File path, absolute or relative to the workspace.
        line_offset: Lines to skip.
        limit: Most lines to return.
        byte_offset: Bytes to skip.
    """
    scope = await _scope(context)
    with reported(context, path), _in_served_names():
        return await run_in_thread(
            read_page,
            scope.admit(path),
            path,
            line_offset=line_offset,
            limit=limit,
            byte_offset=byte_offset,
            page_bytes=_PAGE_BYTES,
            secrets=scope.secrets,
        )


@pep_mcp_tool(parallel_safe=True, read_only=True)
async def glob(pattern: str, path: str = ".", offset: int = 0, *, context: ToolContext) -> str:
    """Find files by name.

    Args:
        pattern: A glob, such as **/*.py
        path: Folder to search.
        offset: Results to skip.
    """
    folder, pattern = split_folder(pattern)
    with _in_served_names():
        search = (await _scope(context)).search(os.path.join(path, os.path.expanduser(folder)))
        return await search.glob(pattern, offset)


@pep_mcp_tool(parallel_safe=True, read_only=True)
async def grep(pattern: str, path: str = ".", offset: int = 0, *, context: ToolContext) -> str:
    """Find text in files. Returns path:line:text.

    Args:
        pattern: Text or a regular expression.
        path: Folder or file to search.
        offset: Results to skip.
    """
    with _in_served_names():
        return await (await _scope(context)).search(path).grep(pattern, offset)


@pep_mcp_tool(parallel_safe=True, read_only=True)
async def ls(path: str = ".", offset: int = 0, *, context: ToolContext) -> str:
    """List a folder. The names of its folders end in a slash.

    Args:
        path: Folder to list.
        offset: Entries to skip.
    """
    return await glob("*", path, offset, context=context)
