"""`import tilelang.language as T`"""

from typing import Any

from anywarp.tile import language as _words
from anywarp.tile.language import *  # noqa: F403

from ._scheduler import PersistentTileScheduler as PersistentTileScheduler


def __getattr__(name: str) -> Any:
    return getattr(_words, name)
