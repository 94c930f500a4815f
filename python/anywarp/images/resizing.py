"""The tiles that a model makes of a picture. The sizes are those that its image processor in transformers gives."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from PIL import Image

Size = tuple[int, int]  # width, height


@dataclass(frozen=True)
class Layout:
    steps: list[Size]  # the picture is resized to each in turn
    tile: Size
    columns: int = 0  # of the tiles that it is then cut into; 0 if it is not cut
    rows: int = 0

    @property
    def pixels(self) -> int:
        return (self.columns * self.rows + 1) * math.prod(self.tile)

    def cut(self, picture: Image.Image, resample: Image.Resampling) -> Iterator[Image.Image]:
        """The last tile is the whole picture."""
        for size in self.steps:
            picture = picture.resize(size, resample)
        width, height = self.tile
        for row in range(self.rows):
            for column in range(self.columns):
                yield picture.crop((column * width, row * height, (column + 1) * width, (row + 1) * height))
        yield picture.resize(self.tile, resample)


def _whole(size: Size, side: int, least_pixels: int, most_tokens: int) -> Layout:
    """In whole tokens of `side` pixels, as near to its own size and shape as the limits allow."""
    area = math.prod(size)
    columns, rows = (round(length / side) for length in size)
    if columns * rows * side**2 < least_pixels:
        columns, rows = (math.ceil(length * math.sqrt(least_pixels / area) / side) for length in size)
    if columns * rows > most_tokens:
        columns, rows = (max(1, math.floor(n / math.sqrt(area / (most_tokens * side**2)) / side)) for n in size)
    columns = min(columns, most_tokens)  # a thin strip is squeezed
    return Layout([], (columns * side, min(rows, most_tokens // columns) * side))


def _with_longest(size: Size, longest: int, unit: int) -> Size:
    """The other edge keeps the shape, and is rounded up to whole units."""
    width, height = size
    other = int(longest / (width / height)) if width >= height else int(longest * (width / height))
    other = max(math.ceil(other / unit) * unit, 1)
    return (longest, other) if width >= height else (other, longest)


def _tiled(size: Size, tile: int, longest_edge: int, most_tiles: int) -> Layout:
    across = min(math.ceil(longest_edge / tile), math.isqrt(max(most_tiles - 1, 0)))
    if across < 2:
        return Layout([_with_longest(size, longest_edge, 2)], (tile, tile))
    stretched = _with_longest(size, min(longest_edge, across * tile), 2)
    columns, rows = (math.ceil(length / tile) for length in _with_longest(stretched, across * tile, tile))
    return Layout([stretched, (columns * tile, rows * tile)], (tile, tile), columns, rows)


def layout_of(size: Size, vision: Mapping[str, Any], most_tokens: int) -> Layout:
    """`vision` is that of aw_model_info_json."""
    side, tile = vision["token_side"], vision["tile"]
    if tile:
        return _tiled(size, tile, vision["longest_edge"], most_tokens // (tile // side) ** 2)
    return _whole(size, side, vision["least_pixels"], most_tokens)
