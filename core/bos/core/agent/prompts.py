"""A user's prompt with its attachments, checked before anything is stored."""

import base64
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

from bos.core.errors import ConfigError
from bos.core.text import clean_json, read_text

Prompt: TypeAlias = str | list[dict[str, Any]]
Attachment: TypeAlias = str | os.PathLike[str]

MAX_INPUT_BYTES = 20 * 2**20
IMAGE_URL_STARTS = ("https://", "http://", "data:image/")
# By content, since providers refuse an image whose stated type is wrong.
_IMAGE_TYPES = {
    rb"\x89PNG\r\n": "image/png",
    rb"\xff\xd8\xff": "image/jpeg",
    rb"GIF8[79]a": "image/gif",
    rb"RIFF....WEBP": "image/webp",
}


def build_prompt(prompt: Prompt, attachments: Sequence[Attachment]) -> Prompt:
    parts = [{"type": "text", "text": prompt}] if isinstance(prompt, str) else prompt
    if not isinstance(parts, list) or not all(map(_is_part, parts)):
        raise ConfigError('A prompt is a string, or a list of "text" and "image_url" parts in OpenAI\'s shape.')
    if isinstance(attachments, str | os.PathLike):
        attachments = [attachments]
    parts = [part for part in parts if part.get("text", "x").strip()] + [_attached(each) for each in attachments]
    if not parts:
        raise ConfigError("The prompt is empty. Say what the agent should do.")
    if sum(len(part.get("text", "")) for part in parts) > MAX_INPUT_BYTES:
        raise ConfigError(f"The prompt is over {MAX_INPUT_BYTES // 2**20} MiB. Name a file for the agent to read.")
    only_text = all(part["type"] == "text" for part in parts)
    cleaned: Prompt = clean_json("\n\n".join(part["text"] for part in parts) if only_text else parts)
    return cleaned


def _is_part(part: object) -> bool:
    match part:
        case {"type": "text", "text": str()} | {"type": "image_url", "image_url": {"url": str()}}:
            return True
    return False


def _attached(attachment: Attachment) -> dict[str, Any]:
    if isinstance(attachment, str) and attachment.startswith(IMAGE_URL_STARTS):
        return {"type": "image_url", "image_url": {"url": attachment}}
    path = Path(attachment)
    try:
        if not path.is_file():
            raise ConfigError(f"Cannot attach {path}: it is not a file. Check the path.")
        if path.stat().st_size > MAX_INPUT_BYTES:
            raise ConfigError(f"Cannot attach {path}: it is over the limit of {MAX_INPUT_BYTES // 2**20} MiB.")
        content = path.read_bytes()
    except OSError as error:
        raise ConfigError(f"Cannot attach {path}: {error.strerror}.") from None
    for signature, media_type in _IMAGE_TYPES.items():
        if re.match(signature, content, re.DOTALL):
            url = f"data:{media_type};base64,{base64.b64encode(content).decode()}"
            return {"type": "image_url", "image_url": {"url": url}}
    try:
        text = read_text(path, max_bytes=MAX_INPUT_BYTES)
    except ConfigError:
        raise ConfigError(f"Cannot attach {path}: it is not UTF-8 text, PNG, JPEG, GIF or WebP. Convert it.") from None
    return {"type": "text", "text": f"<file name={path.name!r}>\n{text}\n</file>"}
