"""The tokens that hold the pictures' places in a chat's prompt."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ..errors import InvalidArgumentError
from ..text.control_tokens import ChatPrompt
from ..text.image_marks import has_pictures
from ..text.tokenizer import Messages, Tokenizer
from .tiles import Tile

if TYPE_CHECKING:
    from .pictures import Picture

# How models with tiles were trained to see them.
_AROUND, _WHOLE, _PART = "<fake_token_around_image>", "<global-img>", "<row_{}_col_{}>"


def _tiles_as_text(token: str, rows: int, columns: int) -> str:
    lines = ("".join(_AROUND + _PART.format(r + 1, c + 1) + token for c in range(columns)) for r in range(rows))
    return "".join(f"{line}\n" for line in lines) + "\n" * (rows > 0) + _AROUND + _WHOLE + token + _AROUND


class ImagePrompt(ChatPrompt):
    """Its text has one image token for each tile."""

    tiles: list[Tile]
    token: int
    token_side: int

    def tokens_of(self, tile: Tile) -> int:
        return tile.width * tile.height // self.token_side**2

    @classmethod
    def around(
        cls, prompt: ChatPrompt, pictures: Sequence["Picture"], info: Mapping[str, Any], tokenizer: Tokenizer
    ) -> ChatPrompt:
        """`prompt` is what the template made of the messages that take_pictures() gave."""
        if not pictures:
            return prompt
        vision = info["vision"]
        token = tokenizer.spelling(vision["image_token_id"])
        text, *rests = prompt.guarded.split(token) if token else [prompt.guarded]
        if not token or len(rests) != len(pictures):
            raise InvalidArgumentError(
                f"The model's chat template made {len(rests)} places for the chat's {len(pictures)} images. Put the "
                "images into the user's messages, and use the model's own template."
            )
        for picture, rest in zip(pictures, rests, strict=True):
            assert picture.layout
            text += _tiles_as_text(token, picture.layout.rows, picture.layout.columns) if vision["tile"] else token
            text += rest
        made = cls.of(text)
        assert isinstance(made, ImagePrompt)
        made.tiles = [tile for picture in pictures for tile in picture.tiles]
        made.token, made.token_side = vision["image_token_id"], vision["token_side"]
        return made


def place_tiles(prompt: object, ids: list[int]) -> tuple[list[int], list[Tile]]:
    """From a prompt and its ids: the ids with all the tokens of each tile, and the tiles with their positions."""
    if not isinstance(prompt, ImagePrompt):
        return ids, []
    if ids.count(prompt.token) != len(prompt.tiles):
        raise InvalidArgumentError("The tokenizer does not keep the model's image token apart. Use the model's own.")
    spread: list[int] = []
    placed = []
    start = 0
    for tile in prompt.tiles:
        end = ids.index(prompt.token, start)
        spread += ids[start:end]
        placed.append(tile._replace(position=len(spread)))
        spread += [prompt.token] * prompt.tokens_of(tile)
        start = end + 1
    return spread + ids[start:], placed


def encode_chat(
    tokenizer: Tokenizer, info: Mapping[str, Any], messages: Messages, variables: Mapping[str, Any] | None = None
) -> tuple[list[int], list[Tile]]:
    """As Tokenizer.encode_chat, for a chat that may have pictures. `info` describes the model."""
    if not has_pictures(messages):
        return tokenizer.encode_chat(messages, variables), []
    from .pictures import take_pictures  # Pillow would slow every command's start

    marked, pictures = take_pictures(messages, info)
    prompt = ImagePrompt.around(tokenizer.chat_style.render(marked, (), variables), pictures, info, tokenizer)
    return place_tiles(prompt, tokenizer.encode(prompt, add_special_tokens=False))
