"""What a CUDA C source declares, as far as can be told without compiling it."""

import re
from collections.abc import Iterator

from .names import NOT_CODE

_GROUP = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"  # parentheses, up to three deep
_ATTRIBUTE = re.compile(rf"\b(?:__align__|alignas|__attribute__|__launch_bounds__|decltype)\s*{_GROUP}|\[\[.*?\]\]")
_FUNCTION_TAIL = re.compile(r"\s*(?:const\b|volatile\b|noexcept\b|&|\s)*(?:\{|:|->|=\s*(?:default|delete)\b)")
_HEAD = re.compile(rf"([^;{{}}()=]*)({_GROUP})?")


def bare(code: str) -> str:
    """Without comments, literals, attributes and continued lines."""
    return _ATTRIBUTE.sub(" ", re.sub(NOT_CODE, " ", code, flags=re.DOTALL).replace("\\\n", " "))


def has_variables(code: str) -> bool:
    """Whether it may have a __device__ or static variable that a kernel can change. In doubt, it has."""
    text = re.sub(r"\boperator\s*(?:\(\s*\)|[^\w\s(]+)", "operator", bare(code))
    words = {"__device__", "static"}
    # A macro such as `#define DEVICE __device__ inline` counts as its words do. Others are read as code.
    for name, body in re.findall(r"^[ \t]*#[ \t]*define[ \t]+(\w+)[ \t]+([\w \t]*)$", text, re.MULTILINE):
        words |= {name} if words & set(body.split()) else set()
    text = re.sub(r"^[ \t]*#(?:[ \t]*define[ \t]+\w+(?=.*[;{=(])(.*)|.*)", r";\1;", text, flags=re.MULTILINE)
    defined: set[str] = set()
    declared: set[str] = set()
    for found in re.finditer(rf"\b(?:{'|'.join(words)})\b", text):
        start = max(text.rfind(mark, 0, found.start()) for mark in ";{}()=") + 1
        parts = _HEAD.match(text, start)
        assert parts is not None  # every part of the pattern is optional
        head = re.sub(r"<.*>", " ", parts[1], flags=re.DOTALL).partition("[")[0] or parts[1]
        if re.search(r"\b(?:__shared__|__constant__|constexpr)\b|\bconst\b[^*]*$", head) and not parts[2]:
            continue
        if not parts[2]:
            return True
        # `int f(x);` declares a function only if the source defines it too.
        (defined if _FUNCTION_TAIL.match(text, parts.end()) else declared).update(re.findall(r"\w+", head)[-1:])
    return not declared <= defined or _writes_to_constant(text)


def _writes_to_constant(text: str) -> bool:
    """NVRTC refuses that, but not every compiler does."""
    declaration = r"\b__constant__\b[^;=\[{]*?(\w+)\s*(?=[;=\[{])"
    rest = re.sub(declaration, " ", text)
    changes = r"(?:\+\+|--|\batomic\w+\s*\(\s*&?)\s*NAME\b"
    changes += r"|\bNAME\b(?:\[[^;=]*?\]|\.\w+)*\s*(?:[-+*/%&|^]?=[^=]|\+\+|--)"
    return any(re.search(changes.replace("NAME", name), rest) for name in re.findall(declaration, text))


def has_static_shared_memory(code: str) -> bool:
    return any("extern" not in found for found in re.findall(r"[^;{}]*\b__shared__\b[^;]*", bare(code)))


def uses_float64(code: str) -> bool:
    return bool(
        re.search(
            r"\b(?:(?:make_)?(?:double[1-4]?|cuDoubleComplex)|__double\w+|__\w+double\w*|__d[a-z]+_rn)\b", bare(code)
        )
    )


def _plain_statements(code: str) -> Iterator[tuple[str, str]]:
    """Those in no braces, macro or #if, each with the character that ends it."""
    hiding: list[bool] = []  # for each open brace; that of `extern "C" {` hides nothing
    conditions = 0
    for directive, statement, end in re.findall(r"\s*#[ \t]*(\w*).*|([^;{}#]*)([;{}]?)", bare(code)):
        conditions += directive.startswith("if") - (directive == "endif")
        if not (conditions or any(hiding)):
            yield statement, end
        if end == "{":
            hiding.append(statement.split() != ["extern"])
        elif end == "}":
            del hiding[-1:]


def plain_kernels(code: str) -> list[str]:
    """The kernels that surely exist under their bare names: in no template, namespace, macro or #if."""
    names: list[str] = []
    for statement, end in _plain_statements(code):
        kernel = re.search(r"\b__global__\b[^(]*?(\w+)\s*\(", statement)
        if kernel and end == "{" and not re.search(r"\btemplate\b|=", statement):
            names.append(kernel[1])
    return [name for name in names if names.count(name) == 1]


def plain_variables(code: str) -> list[str]:
    """Likewise the __device__ and __constant__ variables that can be written."""
    names = []
    for statement, _ in _plain_statements(code):
        declarators = re.sub(rf"=(?:[^,(]|{_GROUP})*", "", re.sub(r"\[[^\]]*\]|<[^=]*>", " ", statement))
        is_fixed = re.search(r"[(<]|\b(?:template|constexpr|operator|__shared__)\b|\bconst\b[^*]*$", declarators)
        if re.search(r"\b__(?:device|constant)__\b", declarators) and not is_fixed:
            names += re.findall(r"(\w+)\s*(?:,|$)", declarators.strip())
    return names
