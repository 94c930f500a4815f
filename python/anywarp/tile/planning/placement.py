"""Decides how the elements of fragments in registers, and the turns of each loop, are spread over threads."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from ..ir.nodes import Block, Buffer, Gemm, Parallel, Reduce, Statement
from ..ir.patterns import is_own, plain_copy
from ..ir.types import HALVES, TILE, VECTOR_BYTES
from ..ir.walk import accesses, collectives
from .spilling import OTHER_REGISTERS, product_registers

_LONGEST_UNIT_RUN = 4  # of any card's matrix unit
_GROUP_WARPS, _NARROW_PANEL, _WIDE_PANEL = 4, 32, 64  # GroupUnit's
_CORE_REGISTERS = 1 << 16  # on cards with groups


@dataclass(frozen=True)
class Layout:
    """One of tiles.h's. A loop or fragment of several axes counts all but the last as rows."""

    kind: str  # "Spread", "Tiled", or "Grouped", which counts as Tiled below
    rows: int
    cols: int
    first: int  # Spread: the run. Tiled: the warps down
    second: int  # Spread: the threads of a row. Tiled: the warps across

    @property
    def run(self) -> int:
        """A multiple of the real one, which for Tiled only the card knows."""
        return self.first if self.kind == "Spread" else _LONGEST_UNIT_RUN

    def row_warps(self, warp_size: int) -> int:
        return self.second if self.kind != "Spread" else -(-self.second // warp_size)


@dataclass(frozen=True)
class Held:
    layout: Layout
    by_rows: bool = False  # a vector with an element for each row, which all the row's threads have


class _Sets:
    """Union-find."""

    def __init__(self) -> None:
        self._parents: dict[Hashable, Hashable] = {}

    def root(self, item: Hashable) -> Hashable:
        while self._parents.setdefault(item, item) is not item:
            item = self._parents[item]
        return item

    def join(self, one: Hashable, other: Hashable) -> None:
        self._parents[self.root(one)] = self.root(other)


def _extents(item: Buffer | Parallel) -> tuple[int, ...]:
    return item.sizes if isinstance(item, Buffer) else item.extents


def _power_of_two_from(number: int) -> int:
    return 1 << (number - 1).bit_length()


class _Family(NamedTuple):
    """Loops and fragments whose rows are spread in the same way."""

    members: list[Buffer | Parallel]
    kinds: list[list[Buffer | Parallel]]  # those that are spread alike, without the vectors that go with rows
    products: list[Gemm]

    @property
    def rows(self) -> int:
        return math.prod(_extents(self.kinds[0][0])[:-1])

    @property
    def widths(self) -> list[int]:
        return [_extents(kind[0])[-1] for kind in self.kinds]


def _groups_share(family: _Family, across: int) -> bool:
    """Each group needs whole tiles, and whole panels of a right operand that has the depth first."""
    panelled = [one.b.sizes[-1] for one in family.products if not one.transpose_b]
    return all(width % (across * TILE) == 0 for width in family.widths) and all(
        width // across % (_NARROW_PANEL if width % _WIDE_PANEL else _WIDE_PANEL) == 0 for width in panelled
    )


class Placement:
    """`block` has been through `through_registers`. `groups` says whether the card's warps can multiply in groups."""

    def __init__(self, block: Block, spilled: set[Buffer], threads: int, warp_size: int, groups: bool) -> None:
        self._spilled, self._threads, self._warp_size = spilled, threads, warp_size
        self.has_groups = groups
        self._alike = _Sets()  # loops and fragments that are spread in the same way
        self._families = _Sets()  # ...and those whose rows are
        self._items: dict[Buffer | Parallel, None] = {}
        self._vectors: list[Buffer] = []  # that go with rows
        self._products: list[Gemm] = []
        for statement in collectives(block):
            self._note(statement)
        members: dict[Hashable, list[Buffer | Parallel]] = {}
        for item in self._items:
            members.setdefault(self._families.root(item), []).append(item)
        families = list(map(self._family, members.values()))
        # All products or none, since an operand is laid out for one kind of instruction.
        self.grouped = (
            groups
            and all(map(self._suits_groups, self._products))
            and all(self._ways(family, grouped=True) for family in families if family.products)
        )
        self.held: dict[Buffer | Parallel, Held] = {}
        for family in families:
            self._lay_out(family)

    def in_registers(self, buffer: Buffer) -> bool:
        return buffer.scope == "fragment" and buffer not in self._spilled

    @property
    def groups(self) -> int:
        return self._threads // self._warp_size // _GROUP_WARPS

    @property
    def leaves_registers_for_two(self) -> bool:
        """Whether a core can run two such blocks, by an estimate."""
        return product_registers(self._products) + OTHER_REGISTERS * self._threads <= _CORE_REGISTERS // 2

    def is_permuted(self, tile: Buffer) -> bool:
        """Whether it is laid out for a group's products, in place of rows with a pitch."""
        return self.grouped and not self.in_registers(tile) and any(tile in (one.a, one.b) for one in self._products)

    def _relate(self, one: Buffer | Parallel, other: Buffer | Parallel, alike: bool) -> None:
        self._items |= {one: None, other: None}
        self._families.join(one, other)
        if alike:
            self._alike.join(one, other)

    def _note(self, statement: Statement) -> None:
        match statement:
            case Parallel():
                self._items[statement] = None
                for load in accesses(statement.body):
                    if self.in_registers(load.buffer):
                        self._relate(statement, load.buffer, alike=is_own(load, statement))
                        self._vectors += [] if is_own(load, statement) else [load.buffer]
            case Gemm():
                self._products.append(statement)
                self._relate(statement.c, statement.a if self.in_registers(statement.a) else statement.c, alike=False)
            case Reduce():
                self._relate(statement.source, statement.result, alike=False)
                self._vectors.append(statement.result)

    def _family(self, members: list[Buffer | Parallel]) -> _Family:
        by_rows = {self._alike.root(vector) for vector in self._vectors}
        kinds: dict[Hashable, list[Buffer | Parallel]] = {}
        for member in members:
            if self._alike.root(member) not in by_rows:
                kinds.setdefault(self._alike.root(member), []).append(member)
        return _Family(members, list(kinds.values()), [one for one in self._products if one.c in members])

    def _suits_groups(self, product: Gemm) -> bool:
        return not (product.a_start or product.b_start) and all(
            tile.dtype in HALVES
            and not tile.root.has_views
            and (self.in_registers(tile) or tile.sizes[-1] % _NARROW_PANEL == 0)
            for tile in (product.a, product.b)
        )

    def _lay_out(self, family: _Family) -> None:
        rows, widths = family.rows, family.widths
        if family.products:
            down, across = self._warps(family)
            layouts = [Layout("Grouped" if self.grouped else "Tiled", rows, width, down, across) for width in widths]
        else:
            runs = [self._run(rows, width, kind) for width, kind in zip(widths, family.kinds, strict=True)]
            row_threads = self._row_threads(rows, max(width // run for width, run in zip(widths, runs, strict=True)))
            layouts = [Layout("Spread", rows, width, run, row_threads) for width, run in zip(widths, runs, strict=True)]
        self.held |= dict.fromkeys(family.members, Held(layouts[0], by_rows=True))
        for kind, layout in zip(family.kinds, layouts, strict=True):
            self.held |= dict.fromkeys(kind, Held(layout))

    def _ways(self, family: _Family, grouped: bool) -> list[tuple[int, int]]:
        """How many warps down and across can share the family's tiles."""
        warps, widths = self._threads // self._warp_size, family.widths
        tiles_down, tiles_across = family.rows // TILE, math.gcd(*(-(-width // TILE) for width in widths))
        chained = any(self.in_registers(product.a) for product in family.products)
        return [
            (down, across)
            for down in range(1, warps + 1)
            for across in range(1, 2 if chained else warps // down + 1)
            if tiles_down % down == 0 and tiles_across % across == 0
            if not grouped or (down * across == warps and down % _GROUP_WARPS == 0 and _groups_share(family, across))
        ]

    def _warps(self, family: _Family) -> tuple[int, int]:
        """As many as can work, and of those ways the one that loads the fewest operands."""
        shares_rows = len(family.members) > sum(map(len, family.kinds))
        policy = "FullRow" if shares_rows else family.products[0].policy

        def cost(way: tuple[int, int]) -> tuple[int, float]:
            height, width = family.rows / way[0], max(family.widths) / way[1]
            square = way[1] if self.grouped else height + width  # a group reads its right operand for each 64 rows
            return -way[0] * way[1], {"FullRow": way[1], "FullCol": way[0]}.get(policy, square)

        return min(self._ways(family, self.grouped), key=cost)

    def _run(self, rows: int, width: int, kind: list[Buffer | Parallel]) -> int:
        """As long as the widest access, unless that would leave threads idle. Copies into shared memory may."""
        loops = [member for member in kind if isinstance(member, Parallel)]
        buffers = [load.buffer for loop in loops for load in accesses(loop.body)]
        sizes = [one.itemsize for one in buffers if one.scope != "local" and not self.in_registers(one)]
        # The Vectors of a group's operand are permuted, so one access cannot span two.
        permuted = [tile for tile in buffers if self.is_permuted(tile)]
        run = math.gcd(VECTOR_BYTES // (permuted[0].itemsize if permuted else min(sizes, default=4)), width)
        while run > 1 and rows * width < run * self._threads and not all(map(plain_copy, loops)):
            run //= 2
        return run

    def _row_threads(self, rows: int, runs: int) -> int:
        """A warp at most, while there are rows for the other warps."""
        most = self._threads & -self._threads
        return min(_power_of_two_from(runs), most, max(self._warp_size, most // _power_of_two_from(rows)))
