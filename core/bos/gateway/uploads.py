"""Files that clients send, to attach to messages. A client names an upload, and never a path."""

import os
import re
from collections.abc import AsyncIterable
from pathlib import Path

from bos.config.runtime import gateway_settings
from bos.core import run_in_thread, store_errors
from bos.core.agent.prompts import IMAGE_URL_STARTS
from bos.gateway.messages import Refusal
from bos.sdk import BosApp

_ID = re.compile(r"[0-9a-f]{16}-[\w.-]{1,100}")


class Uploads:
    def __init__(self, app: BosApp) -> None:
        table, workspace = gateway_settings(app.config), app.workspace
        configured: str = table["upload_dir"]
        # ".bos/uploads" is how people write it, and means the workspace's own .bos.
        written = workspace.path(configured, "gateway.upload_dir")
        in_state = written == workspace.config_dir / configured
        self.folder = (
            workspace.bos_dir / configured.removeprefix(".bos/" * workspace.is_project) if in_state else written
        )
        self.max_bytes: int = table["max_upload_bytes"]

    async def save(self, name: str, chunks: AsyncIterable[bytes]) -> Path:
        safe_name = re.sub(r"[^\w.-]", "_", name.replace("\\", "/").rpartition("/")[2], flags=re.ASCII)[-100:] or "file"
        path, size = self.folder / f"{os.urandom(8).hex()}-{safe_name}", 0
        with store_errors("write", path):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            try:
                with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                    async for chunk in chunks:
                        if (size := size + len(chunk)) > self.max_bytes:
                            raise self.too_large()
                        file.write(chunk)
                    file.flush()
                    await run_in_thread(os.fsync, file.fileno())
            except BaseException:
                path.unlink(missing_ok=True)
                raise
        return path

    def too_large(self) -> Refusal:
        return Refusal(413, f"An upload may have {self.max_bytes:,} bytes (runtime.gateway.max_upload_bytes).")

    def locate(self, attachment: str, *, on_a_node: bool) -> str:
        """An upload's path, or an image's URL as it is."""
        if attachment.startswith(IMAGE_URL_STARTS):
            return attachment
        if not (_ID.fullmatch(attachment) and (self.folder / attachment).is_file()):
            where = " It must go to this same node, unless the nodes share their upload_dir." * on_a_node
            raise Refusal(400, f"There is no upload {attachment[:200]!r}. Send the file to /api/uploads first.{where}")
        return str(self.folder / attachment)
