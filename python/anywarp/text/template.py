"""Chat templates, rendered in a sandbox to the same bytes as transformers gives."""

import datetime
import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import jinja2
import jinja2.ext
import jinja2.meta
import jinja2.nodes
import jinja2.parser
import jinja2.sandbox
import jinja2.visitor

from ..errors import BadModelError, InvalidArgumentError
from .control_tokens import GUARD, ControlTokens
from .image_marks import with_image_parts
from .messages import Message, normalise
from .source import Source


class _GenerationTag(jinja2.ext.Extension):
    """{% generation %} marks the assistant's words for training. To us it is only a scope."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: jinja2.parser.Parser) -> jinja2.nodes.Node:
        line = next(parser.stream).lineno
        return jinja2.nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line)


def _to_json(
    value: object, ensure_ascii: bool = False, indent: Any = None, separators: Any = None, sort_keys: bool = False
) -> str:
    """Jinja's own filter sorts keys and escapes HTML. Templates expect neither."""
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


def _raise_exception(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _length(value: Any) -> int:
    """A string's length does not count its guards."""
    guards = value.count(GUARD.encode()) if isinstance(value, bytes) else isinstance(value, str) and value.count(GUARD)
    return len(value) - len(GUARD) * guards


class _OwnList(list[Any]):
    """A list that a template has made. It may change these, as Kimi-K2's does, but not those that it is given."""


class _MarkOwnLists(jinja2.visitor.NodeTransformer):
    def visit_List(self, node: jinja2.nodes.List) -> jinja2.nodes.Node:  # noqa: N802
        return node if node.items else jinja2.nodes.Filter(node, "own_list", [], [], None, None, lineno=node.lineno)


class _Sandbox(jinja2.sandbox.ImmutableSandboxedEnvironment):
    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        return (isinstance(obj, _OwnList) and attr in ("append", "pop")) or super().is_safe_attribute(obj, attr, value)


_JINJA = _Sandbox(trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, jinja2.ext.loopcontrols])
_JINJA.filters.update(tojson=_to_json, length=_length, count=_length, own_list=_OwnList)
_JINJA.globals.update(
    raise_exception=_raise_exception, strftime_now=lambda form: datetime.datetime.now().strftime(form)
)


def check_syntax(text: str) -> None:
    """Raises jinja2.TemplateSyntaxError."""
    _JINJA.compile(text)


def check_variables(variables: Any) -> dict[str, Any]:
    if not isinstance(variables, Mapping | None):
        raise InvalidArgumentError("chat_template_kwargs must be a dict, as in {'enable_thinking': False}.")
    return dict(variables or {})


def _has_parts(message: Message) -> bool:
    return isinstance(message["content"], list | tuple)


def _replace_parts(messages: Sequence[Message], replace: Callable[[Any], object]) -> list[Message]:
    return [m | {"content": replace(m["content"])} if _has_parts(m) else m for m in messages]


def _reads_parts(render: Callable[[Sequence[Message]], str], messages: Sequence[Message]) -> bool:
    """Most templates expect strings. Given a list of parts they fail, leave it out, or print it as data."""
    mark = "\ue000part\ue000"
    marked = _replace_parts(messages, lambda _: [{"type": "text", "text": mark}] * 2)
    try:
        text = render(marked)
    except InvalidArgumentError:
        return False
    expected = 2 * sum(map(_has_parts, messages))
    return text.count(mark) == expected and not re.search(f'"text": ?"{mark}', text)


def _keywords(tree: jinja2.nodes.Node) -> set[str]:
    """The words that a template may look up in a dict, or compare a string with."""
    constants = (node.value for node in tree.find_all(jinja2.nodes.Const))
    words = {value for value in constants if isinstance(value, str) and value.isidentifier()}
    return words | {node.attr for node in tree.find_all(jinja2.nodes.Getattr)}


def _deleted(tree: jinja2.nodes.Node) -> set[str]:
    """The strings that a template replaces with nothing, such as /no_think."""
    uses = [node.args for node in tree.find_all(jinja2.nodes.Filter) if node.name == "replace"]
    uses += [node.args for node in tree.find_all(jinja2.nodes.Call) if getattr(node.node, "attr", "") == "replace"]
    pairs = ([getattr(argument, "value", None) for argument in arguments[:2]] for arguments in uses)
    return {pair[0] for pair in pairs if pair[1:] == [""] and isinstance(pair[0], str) and pair[0]}


class ChatTemplate:
    def __init__(self, source: Source, sources: Mapping[str, str], control: ControlTokens) -> None:
        """`sources` are the texts of the model's templates, by name."""
        if "default" not in sources:
            add_one = "add a chat_template.jinja, or " if source.where.is_dir() else ""
            raise BadModelError(
                f"{source.where} has no default chat template; it may be a base model. Give it plain text with "
                f"`run --raw` or generate(), or use its Instruct version. Else {add_one}give --chat-template."
            )
        self.control = control
        self.text = sources["default"] + sources.get("tool_use", "")  # to tell what it knows of
        self.variables: set[str] = set()  # that it reads
        self.keywords: set[str] = set()
        self.deleted: set[str] = set()
        self._templates = {}
        try:
            for name in sources.keys() & {"default", "tool_use"}:
                tree = _JINJA.parse(sources[name])
                # On a tree of its own, because it folds the constants in the one that it gets.
                self.variables |= jinja2.meta.find_undeclared_variables(_JINJA.parse(sources[name]))
                self.keywords |= _keywords(tree)
                self.deleted |= _deleted(tree)
                self._templates[name] = _JINJA.from_string(_MarkOwnLists().visit(tree).set_environment(_JINJA))
        except jinja2.TemplateSyntaxError as error:
            raise BadModelError(
                f"The chat template in {source.where} is faulty at line {error.lineno}: {error.message}"
            ) from None
        self._defaults: dict[str, Any] = {
            **source.special_tokens,
            "tools": None,
            "documents": None,
            "add_generation_prompt": True,
        }
        if "tools" in self.variables and not self._greets({}) and self._greets({"tools": []}):
            self._defaults["tools"] = []  # it was written for chats with tools only

    def render(self, messages: Sequence[Mapping[str, Any]], variables: Mapping[str, Any] | None = None) -> str:
        """Just what the template makes of a chat. ChatStyle.render makes prompts."""
        chat = [message | {"content": message["content"] or ""} for message in normalise(messages)]
        return self.run(chat, check_variables(variables))

    def run(self, messages: Sequence[Message], variables: Mapping[str, Any]) -> str:
        """For messages that are known to be sound. `variables` reach the template: tools, enable_thinking, ..."""
        context = {**self._defaults, **variables}
        with_tools = variables.get("tools") is not None and "tool_use" in self._templates
        template = self._templates["tool_use" if with_tools else "default"]

        def render(conversation: Sequence[Message]) -> str:
            try:
                return template.render(context, messages=conversation)
            except MemoryError:
                raise
            except Exception as error:  # a template can fail in any way that a Python expression can
                reason = str(error).replace(GUARD, "")
                raise InvalidArgumentError(f"The model's chat template failed on these messages: {reason}") from None

        if any(map(_has_parts, messages)) and not _reads_parts(render, messages):
            messages = _replace_parts(messages, lambda parts: "\n".join(part["text"] for part in parts))
        return render(list(map(with_image_parts, messages)))

    def _greets(self, variables: Mapping[str, Any]) -> bool:
        try:
            self.run([{"role": "user", "content": "Hi"}], variables)
        except InvalidArgumentError:
            return False
        return True
