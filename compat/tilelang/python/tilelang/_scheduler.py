"""The tiles of a persistent kernel, as a `while` loop takes them."""

from typing import Any

import anywarp.tile.language as T

from .driver import get_num_sms


class PersistentTileScheduler:
    """Block b takes tiles b, b + num_workers and so on. They lie in bands of `swizzle_size` columns or rows."""

    def __init__(
        self,
        num_m_tiles: Any,
        num_n_tiles: Any,
        num_workers: Any = None,
        swizzle_size: int = 1,
        column_major: bool = True,
        cluster_size: int = 1,
        stateful: bool = True,
        name: str | None = None,
    ) -> None:
        self.num_workers = get_num_sms() // cluster_size if num_workers is None else num_workers
        self._order = 1 if column_major else -1
        self._length, self._breadth = (T.ceildiv(num_m_tiles, cluster_size), num_n_tiles)[:: self._order]
        self._band = swizzle_size
        if stateful:
            self._tile, self._turn = T.alloc_local(1, "int32"), T.alloc_local(1, "int32")

    def coord(self, tile_id: Any) -> tuple[Any, ...]:
        band, place = T.index_to_coordinates(tile_id, (1, self._length * self._band))
        width = T.clamp(self._breadth - band * self._band, 1, self._band)
        return (place // width, band * self._band + place % width)[:: self._order]

    linear_idx = property(lambda self: self._tile[0])
    current_iter = property(lambda self: self._turn[0])
    m_idx = property(lambda self: self.coord(self.linear_idx)[0])
    n_idx = property(lambda self: self.coord(self.linear_idx)[1])

    def init(self, worker_id: Any) -> None:
        T.fill(self._tile, worker_id)
        T.clear(self._turn)

    def next_tile(self) -> None:
        T.fill(self._tile, self.linear_idx + self.num_workers)
        T.fill(self._turn, self.current_iter + 1)

    def valid(self) -> Any:
        return self.linear_idx < self._length * self._breadth
