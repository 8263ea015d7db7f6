"""The WriteFile tool."""

from bos.core import ToolContext, ToolError, ep_tool
from bos.exts.tools.changing import Change
from bos.exts.tools.editing import Text
from bos.exts.tools.events import reported
from bos.exts.tools.seen import seen_version
from bos.exts.tools.versions import version_of


@ep_tool(name="WriteFile")
async def write_file(path: str, content: str, *, context: ToolContext) -> str:
    """Create a text file, or replace one that you have read. To change a part, use EditFile."""
    with reported(context, path):
        change = Change(context, path)

        def rewrite(old: bytes | None) -> bytes:
            if old is not None and (seen := seen_version(context, change.real)) != version_of(old):
                why = "has changed since you read it" if seen else "exists, and you have not read it in this chat"
                raise ToolError(f"{change.name} {why}. Read it with ReadFile first.")
            return Text(old or b"").overwritten(content)

        return await change.make(rewrite)
