"""The EditFile tool."""

from bos.core import ToolContext, ToolError, ep_tool
from bos.exts.tools.changing import Change
from bos.exts.tools.editing import Text
from bos.exts.tools.events import reported
from bos.exts.tools.reading import missing_file


@ep_tool(name="EditFile")
async def edit_file(
    path: str, old_string: str, new_string: str, replace_all: bool = False, *, context: ToolContext
) -> str:
    """Replace text in a file. Returns a diff.

    Args:
        old_string: Exact text. It must occur once, unless replace_all is set.
    """
    with reported(context, path):
        if not old_string:
            raise ToolError("old_string is empty. Give the text to replace, or create a file with WriteFile.")
        if old_string == new_string:
            raise ToolError("old_string and new_string are the same, so nothing would change.")
        change = Change(context, path)

        def rewrite(old: bytes | None) -> bytes:
            if old is None:
                raise missing_file(change.real, change.name)
            return Text(old).replaced(old_string, new_string, everywhere=replace_all, name=change.name)

        return await change.make(rewrite)
