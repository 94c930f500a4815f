"""Writes products. Those of groups run while their threads go on, so it also writes the waits for them."""

from ..ir.nodes import Buffer, Const, Expr, Gemm, Load, Parallel, Statement, Store
from ..ir.patterns import is_own
from ..ir.types import ROUNDED, TILE, TYPES, is_float
from .lines import Lines


class Products:
    def __init__(self, out: Lines) -> None:
        self._out, self._spell, self._placement = out, out.spell, out.placement
        self.running: list[Gemm] = []  # in the order of their commits

    def is_chained(self, product: Gemm) -> bool:
        return self._placement.in_registers(product.a)

    def replaces(self, statement: Statement, product: Statement) -> bool:
        """Whether `statement` only clears the sums of `product`, which can do without that."""
        if not (self._placement.grouped and isinstance(product, Gemm) and not self.is_chained(product)):
            return False
        match statement:
            case Parallel(body=(Store(target=target, value=Const(value=0), atomic=None),)):
                return target.buffer is product.c and is_own(target, statement)
        return False

    def write(self, product: Gemm, adds: bool = True) -> None:
        if not self._placement.grouped:
            self._by_warps(product)
        else:
            # Only instructions of one shape add to the same sums in order.
            unlike = [one for one in self.running if self.is_chained(one) != self.is_chained(product)]
            self._finish_through([one for one in unlike if one.c is product.c])
            if self.is_chained(product):
                self.narrow(product)
            self.start(product, self._spell.pointer(product.b), adds)
        if product.c.dtype in ROUNDED:
            self.finish()
            rounded = f"rounded<{TYPES[product.c.dtype].stored}>(at)"
            self._out.add("AW_UNROLL")
            self._out.add(f"for (float& at : {self._spell.name(product.c)}) at = {rounded};")

    def _by_warps(self, product: Gemm) -> None:
        def operand(tile: Buffer, start: tuple[Expr, ...]) -> str:
            return self._spell.place(Load(tile, start)) if start else self._spell.pointer(tile)

        out, pitch = self._out, self._out.memory.pitch
        a, b, c = operand(product.a, product.a_start), operand(product.b, product.b_start), self._spell.name(product.c)
        layout, depth = out.layout_of(product.c), product.depth
        if self.is_chained(product):
            out.add(f"gemm_chained<{layout}, {out.layout_of(product.a)}>({c}, {a}, {b});")
        elif not is_float(product.c.dtype):  # as pairs of bytes, in the place of 16-bit elements
            left = f"depth_last<{pitch(product.a) // 2}>(viewed_as<i8x2>({a}))"
            right = f"depth_last<{pitch(product.b) // 2}>(viewed_as<i8x2>({b}))"
            out.add(f"gemm<{layout}, {depth // 2}>({c}, {left}, {right});")
        else:
            left = f"depth_{'first' if product.transpose_a else 'last'}<{pitch(product.a)}>({a})"
            right = f"depth_{'last' if product.transpose_b else 'first'}<{pitch(product.b)}>({b})"
            out.add(f"gemm<{layout}, {depth}>({c}, {left}, {right});")

    # ---- By groups ----

    def _narrowed(self, fragment: Buffer) -> str:
        return self._spell.names.of((fragment, "narrowed"), f"{fragment.name}_operand")

    def declare_operand(self, fragment: Buffer) -> None:
        layout = self._out.layout_of(fragment)
        self._out.add(
            f"Unit::Operand {self._narrowed(fragment)}[{layout}::kDown * {fragment.sizes[1] // TILE}] = {{}};"
        )

    def narrow(self, product: Gemm) -> None:
        """Takes the left operand of a chained product, whose fragment is then free."""
        self._finish_through([one for one in self.running if product.a in (one.a, one.c)])
        kind = TYPES[product.a.dtype].stored
        self._out.add(f"narrow<{kind}>({self._narrowed(product.a)}, {self._spell.name(product.a)});")

    def start(self, product: Gemm, b: str, adds: bool = True) -> None:
        """`b` is the address of its right operand."""
        layout, c, (rows, cols) = self._out.layout_of(product.c), self._spell.name(product.c), product.c.sizes
        if self.is_chained(product):
            self._out.add(f"start_chained<{layout}, {cols}, {product.depth}>({c}, {self._narrowed(product.a)}, {b});")
        else:
            flags = f"{product.transpose_a}, {not product.transpose_b}, {adds}".lower()
            a = self._spell.pointer(product.a)
            self._out.add(f"start_gemm<{layout}, {rows}, {cols}, {product.depth}, {flags}>({c}, {a}, {b}, own_group);")
        self._out.add("GroupUnit::commit();")
        self.running.append(product)

    def finish(self, keep: int = 0) -> None:
        """Waits for all but the last `keep` products."""
        if len(self.running) <= keep:
            return
        done, self.running = self.running[: len(self.running) - keep], self.running[len(self.running) - keep :]
        self._out.add(f"GroupUnit::await<{keep}>();")
        for sums in dict.fromkeys(one.c for one in done):
            if all(one.c is not sums for one in self.running):
                self._out.add(f"GroupUnit::settle({self._spell.name(sums)});")

    def finish_writing(self, fragments: list[Buffer]) -> None:
        self._finish_through([one for one in self.running if one.c in fragments])

    def _finish_through(self, products: list[Gemm]) -> None:
        if products:
            self.finish(keep=self.running[::-1].index(products[-1]))
