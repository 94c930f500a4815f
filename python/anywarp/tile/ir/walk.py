"""Going over a program's statements and expressions, and rebuilding them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from .nodes import (
    Block,
    Buffer,
    EachThread,
    Expr,
    Gemm,
    If,
    Jump,
    Let,
    Load,
    Loop,
    Op,
    Parallel,
    Program,
    Reduce,
    Statement,
    Store,
    Var,
)


def parts(expr: Expr) -> Iterator[Expr]:
    yield expr
    for inner in expr.args if isinstance(expr, Op) else expr.indices if isinstance(expr, Load) else ():
        yield from parts(inner)


def variables(exprs: Iterable[Expr]) -> set[Var]:
    return {part for expr in exprs for part in parts(expr) if isinstance(part, Var)}


def bodies(statement: Statement) -> tuple[Block, ...]:
    if isinstance(statement, If):
        return statement.body, statement.otherwise
    return (statement.body,) if isinstance(statement, Loop | Parallel | EachThread) else ()


def with_bodies(statement: Statement, change: Callable[[Block], Block]) -> Statement:
    if isinstance(statement, If):
        return replace(statement, body=change(statement.body), otherwise=change(statement.otherwise))
    if isinstance(statement, Loop | Parallel | EachThread):
        return replace(statement, body=change(statement.body))
    return statement


def walk(block: Block) -> Iterator[Statement]:
    for statement in block:
        yield statement
        for body in bodies(statement):
            yield from walk(body)


def collectives(block: Block) -> Iterator[Statement]:
    """The statements that all threads reach together: those outside Parallel and EachThread."""
    for statement in block:
        yield statement
        for body in bodies(statement) if isinstance(statement, If | Loop) else ():
            yield from collectives(body)


def jumps_out(block: Block) -> bool:
    """Whether it has a `break` or `continue` of a loop around it."""
    return any(isinstance(one, Jump) or (isinstance(one, If) and any(map(jumps_out, bodies(one)))) for one in block)


def own_exprs(statement: Statement) -> tuple[Expr, ...]:
    """What it reads, without the statements inside it."""
    match statement:
        case Store():
            return (*statement.target.indices, statement.value)
        case Let():
            return (statement.value,)
        case If():
            return (statement.condition,)
        case Loop():
            return statement.start, statement.stop
        case Gemm():
            return statement.a_start + statement.b_start
    return ()


def free_variables(block: Block) -> set[Var]:
    """Those that it reads, and does not assign."""
    read = variables(expr for one in walk(block) for expr in own_exprs(one))
    return read - {one.var for one in walk(block) if isinstance(one, Let)}


def with_its_lets(statements: Block, around: Block) -> Block:
    """After those Lets of `around` that they depend on."""
    for one in reversed(around):
        if isinstance(one, Let) and one.var in free_variables(statements):
            statements = (one, *statements)
    return statements


def own_loads(statement: Statement) -> list[Load]:
    return [part for expr in own_exprs(statement) for part in parts(expr) if isinstance(part, Load)]


def loads(block: Block) -> list[Load]:
    return [load for statement in walk(block) for load in own_loads(statement)]


def stores(block: Block) -> list[Store]:
    return [statement for statement in walk(block) if isinstance(statement, Store)]


def accesses(block: Block) -> list[Load]:
    return loads(block) + [store.target for store in stores(block)]


# These three give the buffer behind a view.


def read_by(block: Block) -> list[Buffer]:
    found = [load.buffer for load in loads(block)]
    for statement in walk(block):
        if isinstance(statement, Gemm):
            found += [statement.a, statement.b, statement.c]
        elif isinstance(statement, Reduce):
            found.append(statement.source)
    return list(dict.fromkeys(one.root for one in found))


def written_by(block: Block) -> list[Buffer]:
    found = [store.target.buffer for store in stores(block)]
    found += [store.previous for store in stores(block) if store.previous]
    found += [s.c if isinstance(s, Gemm) else s.result for s in walk(block) if isinstance(s, Gemm | Reduce)]
    return list(dict.fromkeys(one.root for one in found))


def used_by(block: Block) -> list[Buffer]:
    return list(dict.fromkeys(written_by(block) + read_by(block)))


Change = Callable[[Load], Expr]


def changed(expr: Expr, change: Change) -> Expr:
    """With each load put through `change`, the inner ones first."""
    if isinstance(expr, Load):
        return change(Load(expr.buffer, tuple(changed(index, change) for index in expr.indices)))
    return replace(expr, args=tuple(changed(arg, change) for arg in expr.args)) if isinstance(expr, Op) else expr


def with_exprs(block: Block, change: Callable[[Expr], Expr], targets: bool = True) -> Block:
    """With each expression put through `change`. The target of a store is one, or without `targets` its indices are."""

    def each(exprs: tuple[Expr, ...]) -> tuple[Expr, ...]:
        return tuple(map(change, exprs))

    def rebuilt(statement: Statement) -> Statement:
        match statement := with_bodies(statement, lambda body: with_exprs(body, change, targets)):
            case Store(target=target):
                moved = change(target) if targets else Load(target.buffer, each(target.indices))
                assert isinstance(moved, Load)
                return replace(statement, target=moved, value=change(statement.value))
            case Let():
                return replace(statement, value=change(statement.value))
            case If():
                return replace(statement, condition=change(statement.condition))
            case Loop():
                return replace(statement, start=change(statement.start), stop=change(statement.stop))
            case Gemm():
                return replace(statement, a_start=each(statement.a_start), b_start=each(statement.b_start))
        return statement

    return tuple(map(rebuilt, block))


def with_accesses(block: Block, change: Change, targets: bool = True) -> Block:
    """With each load put through `change`, and the targets of stores too, which must stay elements."""
    return with_exprs(block, lambda expr: changed(expr, change), targets)


def tensors_of(program: Program) -> list[Buffer]:
    return [one for one in [*program.parameters, *program.scratch] if isinstance(one, Buffer)]


def sizes_of(program: Program) -> list[Var]:
    """The sizes that only the arrays of a call tell."""
    found = (part for buffer in tensors_of(program) for size in buffer.shape for part in parts(size))
    return [var for var in dict.fromkeys(found) if isinstance(var, Var) and var not in program.parameters]
