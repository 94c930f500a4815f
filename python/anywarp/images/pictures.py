"""Takes the pictures out of a chat's messages, and makes their tiles."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from PIL import Image

from ..errors import InvalidArgumentError
from ..text.image_marks import IMAGE_MARK, has_pictures, is_picture
from . import limits
from .decoding import decode, open_picture
from .resizing import Layout, layout_of
from .tiles import Tile


class TooManyTokensError(InvalidArgumentError):
    def __init__(self, count: int, context: int) -> None:
        super().__init__(f"The images take {count} tokens, but the context holds {context}. Send fewer.")
        self.count = count


@dataclass
class Picture:
    part: dict[str, Any]  # the text part that stands for it
    name: str  # for messages
    is_result: bool  # of a tool
    file: Image.Image | None = None  # until it is decoded
    layout: Layout | None = None
    tiles: list[Tile] = field(default_factory=list)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """An agent sends a result again with every turn, so refusing one would end its conversation for good."""
        try:
            yield
        except InvalidArgumentError as error:
            if not self.is_result:
                raise InvalidArgumentError(f"{self.name}: {error}") from None
            self.file, self.part["text"] = None, f"[The tool gave an image, which is left out. {error}]"


def _source_in(part: Mapping[str, Any]) -> object:
    """As OpenAI's chats and transformers have it."""
    source = next((part[key] for key in ("image_url", "image", "url") if key in part), None)
    return source.get("url") if isinstance(source, Mapping) else source


def _with_marks(message: Any, index: int, found: list[tuple[Picture, object]]) -> Any:
    if not has_pictures([message]):
        return message
    content = list(message["content"])
    for place, part in enumerate(content):
        if is_picture(part):
            content[place] = {"type": "text", "text": IMAGE_MARK}
            name = f"Image {len(found) + 1}, in message {index} counted from 0"
            found.append((Picture(content[place], name, message.get("role") == "tool"), _source_in(part)))
    return {**message, "content": content}


def _most_tokens(sizes: Sequence[tuple[int, int]], vision: Mapping[str, Any], context: int) -> int:
    """For each picture. It falls by halves, so that few turns of a growing chat change the earlier pictures."""
    most: int = min(vision["max_tokens"], max(context // 2, 1))
    while most > 1 and 3 * sum(layout_of(size, vision, most).pixels for size in sizes) > limits.CHAT_TILE_BYTES:
        most //= 2
    return most


def _as_tile(image: Image.Image) -> Tile:
    pixels = image.tobytes()
    return Tile(pixels, image.width, image.height, hashlib.sha256(pixels).digest())


def take_pictures(
    messages: Sequence[Any], info: Mapping[str, Any], *, must_fit: bool = True
) -> tuple[list[Any], list[Picture]]:
    """The messages with IMAGE_MARK as the text of each picture, and the pictures. `info` describes the model."""
    if not (vision := info["vision"]):
        raise InvalidArgumentError(f"The model reads only text, not images. {info['no_vision']}")
    found: list[tuple[Picture, object]] = []
    marked = [_with_marks(message, index, found) for index, message in enumerate(messages)]
    if len(found) > limits.CHAT_PICTURES:
        raise InvalidArgumentError(f"The chat has {len(found)} images. Send at most {limits.CHAT_PICTURES}.")
    for picture, source in found:
        with picture.blamed():
            picture.file = open_picture(source)

    sizes = [picture.file.size for picture, _ in found if picture.file]
    if (pixels := sum(width * height for width, height in sizes)) > limits.CHAT_PIXELS:
        raise InvalidArgumentError(
            f"The chat's images have {pixels:,} pixels, and the limit is {limits.CHAT_PIXELS:,}. Scale them down."
        )
    context = info["max_model_len"]
    most = _most_tokens(sizes, vision, context)
    tokens = sum(layout_of(size, vision, most).pixels for size in sizes) // vision["token_side"] ** 2
    if must_fit and tokens >= context:
        raise TooManyTokensError(tokens, context)

    for picture, _ in found:
        with picture.blamed():
            if picture.file:
                upright, picture.file = decode(picture.file), None
                picture.layout = layout_of(upright.size, vision, most)
                picture.tiles = list(map(_as_tile, picture.layout.cut(upright, Image.Resampling(vision["filter"]))))
    return marked, [picture for picture, _ in found if picture.tiles]
