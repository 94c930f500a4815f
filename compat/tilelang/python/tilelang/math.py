from anywarp.tile.language import cdiv

__all__ = ["cdiv", "next_power_of_2"]


def next_power_of_2(x: int) -> int:
    return 1 << (x - 1).bit_length()
