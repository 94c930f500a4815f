from typing import NamedTuple


class Tile(NamedTuple):
    """One input of the vision tower: the fields of aw_image."""

    pixels: bytes
    width: int
    height: int
    digest: bytes
    position: int = 0
