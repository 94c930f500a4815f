"""Rewrites of a traced kernel that give its fragments their final shapes."""

import math
from dataclasses import replace

from ..ir.arithmetic import flattened, unflattened
from ..ir.nodes import Block, Buffer, Gemm, Let, Load, Parallel, Reduce, Statement, Store, counters, integer
from ..ir.walk import accesses, walk, with_accesses, with_bodies


def without_fragment_views(block: Block) -> Block:
    """Indexes the fragments behind reshapes. A loop over a whole reshape takes the fragment's own shape instead."""

    def behind(load: Load) -> Load:
        view = load.buffer
        if view.base is None or view.scope != "fragment":
            return load
        return Load(view.base, unflattened(flattened(load.indices, view.shape), view.base.sizes))

    def reshaped(statement: Statement) -> Statement:
        if not isinstance(statement, Parallel):
            return with_bodies(statement, lambda body: tuple(map(reshaped, body)))
        own = [load for load in accesses(statement.body) if _is_whole_view(load, statement)]
        if not own:
            return statement
        root = own[0].buffer.root
        loop = counters(root.sizes)
        values = unflattened(flattened(loop, root.shape), statement.extents)
        lets = (Let(statement.where, var, value) for var, value in zip(statement.vars, values, strict=True))

        def direct(load: Load) -> Load:
            return Load(load.buffer.root, loop) if load in own and load.buffer.root.shape == root.shape else load

        return Parallel(statement.where, loop, (*lets, *with_accesses(statement.body, direct)))

    return with_accesses(tuple(map(reshaped, block)), behind)


def _is_whole_view(load: Load, loop: Parallel) -> bool:
    view: Buffer = load.buffer
    is_own = load.indices == loop.vars and math.prod(view.sizes) == math.prod(loop.extents)
    return view.base is not None and view.scope == "fragment" and is_own


def with_fragments_grown(block: Block) -> Block:
    """TileLang gives a fragment the registers of the loop that fills it, even if it was allocated too small."""
    multiplied = {one for s in walk(block) if isinstance(s, Gemm) for one in (s.a, s.b, s.c)}
    fixed = multiplied | {one for s in walk(block) if isinstance(s, Reduce) for one in (s.source, s.result)}
    grown: dict[Buffer, Buffer] = {}
    for loop in (one for one in walk(block) if isinstance(one, Parallel)):
        for target in (one.target for one in loop.body if isinstance(one, Store) and one.target.indices == loop.vars):
            sizes = grown.get(target.buffer, target.buffer).sizes
            needed = tuple(map(max, sizes, loop.extents))
            if target.buffer.scope == "fragment" and target.buffer not in fixed and needed != sizes:
                grown[target.buffer] = replace(target.buffer, shape=tuple(map(integer, needed)))
    return with_accesses(block, lambda load: replace(load, buffer=grown.get(load.buffer, load.buffer)))
