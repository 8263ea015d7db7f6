"""The ReadFile tool."""

from bos.core import Setting, ToolContext, ep_tool, run_in_thread
from bos.exts.tools.access import admit, policy_of
from bos.exts.tools.events import reported
from bos.exts.tools.reading import read_page
from bos.exts.tools.seen import mark_seen
from bos.exts.tools.versions import version_at


@ep_tool(name="ReadFile", parallel_safe=True, read_only=True)
async def read_file(
    path: str,
    line_offset: int = 0,
    limit: int = 500,
    byte_offset: int = 0,
    *,
    context: ToolContext,
    page_bytes: Setting[int] = 30_000,
) -> str:
    """Read a text file.

    Args:
        path: File path, relative to the workspace.
        line_offset: Lines to skip.
        limit: Most lines to return.
        byte_offset: Bytes to skip.
    """

    def read(real: str) -> tuple[str | None, str]:
        version = version_at(real)  # first, so that a change during the read counts as a later one
        return version, read_page(
            real,
            path,
            line_offset=line_offset,
            limit=limit,
            byte_offset=byte_offset,
            page_bytes=page_bytes,
            secrets=context.services.secrets,
        )

    with reported(context, path):
        real = await admit(context, policy_of(context), path)
        version, page = await run_in_thread(read, real)
    if version:
        await mark_seen(context, real, version)
    return page
