"""A picture passes through a chat's checks and repairs as a mark in its text. Only the template sees it as a part."""

import re
import secrets
from collections.abc import Mapping, Sequence
from typing import Any

from .control_tokens import GUARD

IMAGE_MARK = f"z{secrets.randbelow(10**12)}imagez"

# The line breaks are those that joining a message's parts has added.
_MARKED = re.compile(rf"\n?(?:{GUARD})?{IMAGE_MARK}(?:{GUARD})?\n?")


def is_picture(part: object) -> bool:
    return isinstance(part, Mapping) and part.get("type") in ("image_url", "image")


def has_pictures(messages: object) -> bool:
    """Of messages that have not been checked yet."""
    listed = messages if isinstance(messages, Sequence) else []
    contents = (message.get("content") for message in listed if isinstance(message, Mapping))
    return any(isinstance(content, list | tuple) and any(map(is_picture, content)) for content in contents)


def parts_between_marks(text: str, pictures: Sequence[dict[str, Any]] | None = None) -> list[dict[str, Any]]:
    """With the next of `pictures` for each mark, or else a template's part for an image."""
    parts: list[dict[str, Any]] = []
    for index, piece in enumerate(_MARKED.split(text)):
        if index:
            parts.append(pictures[index - 1] if pictures else {"type": "image"})
        if piece:
            parts.append({"type": "text", "text": piece})
    return parts


def with_image_parts(message: dict[str, Any]) -> dict[str, Any]:
    content = message.get("content") or ""
    texts = [content] if isinstance(content, str) else [part.get("text", "") for part in content]
    if not any(IMAGE_MARK in text for text in texts):
        return message
    return message | {"content": [part for text in texts for part in parts_between_marks(text)]}
