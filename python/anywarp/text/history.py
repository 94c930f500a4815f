"""Rewrites a chat that a template cannot take as it is. No function here drops a message's text."""

import itertools
from collections.abc import Sequence

from .formats import CallSyntax
from .messages import Message, as_json, result_as_text, text_of, written_calls

_SYSTEM_ROLES = ("system", "developer")


def _merged(messages: Sequence[Message], role: str) -> Message:
    """With the other fields of the last one."""
    if len(messages) == 1:
        return messages[0] | {"role": role}
    return messages[-1] | {"role": role, "content": "\n\n".join(filter(None, map(text_of, messages)))}


def _leading_systems(messages: Sequence[Message]) -> int:
    return next((i for i, message in enumerate(messages) if message["role"] not in _SYSTEM_ROLES), len(messages))


def one_leading_system(messages: list[Message]) -> list[Message]:
    count = _leading_systems(messages)
    return [_merged(messages[:count], "system"), *messages[count:]] if count else messages


def later_systems_as_users(messages: list[Message]) -> list[Message]:
    """In their places: moving one to the top would change the prompt's start, and so lose the cached prefix."""
    return [m | {"role": "user"} if i and m["role"] in _SYSTEM_ROLES else m for i, m in enumerate(messages)]


def alternating(messages: list[Message]) -> list[Message]:
    """The user speaks first, and then user and assistant take turns. An empty message fills a turn that is missing."""
    turns: list[Message] = []
    for role, group in itertools.groupby(messages, lambda message: message["role"]):
        previous = turns[-1]["role"] if turns else "system"
        if role == "user":
            turns += [{"role": "assistant", "content": ""}] if previous == "tool" else []
            turns.append(_merged(list(group), role))
        elif role == "assistant":
            turns += [{"role": "user", "content": ""}] if previous == "system" else []
            said = list(group)
            calls = [call for message in said for call in message.get("tool_calls", [])]
            turns.append(_merged(said, role) | ({"tool_calls": calls} if calls else {}))
        else:
            turns += group
    return turns


def system_as_user(messages: list[Message]) -> list[Message]:
    return alternating([m | {"role": "user"} if m["role"] in _SYSTEM_ROLES else m for m in messages])


# Each is applied on top of those before it, until the template shows every message.
REPAIRS = (one_leading_system, later_systems_as_users, alternating, system_as_user)


def spelled_out(messages: Sequence[Message], syntax: CallSyntax) -> list[Message]:
    """The same chat with its calls and results written into plain assistant and user messages."""
    plain: list[Message] = []
    for is_result, group in itertools.groupby(messages, lambda message: message["role"] == "tool"):
        if is_result:
            plain.append({"role": "user", "content": "\n".join(map(result_as_text, group))})
            continue
        for message in group:
            if "tool_calls" in message:
                calls = syntax.write(written_calls(message))
                plain.append({"role": "assistant", "content": f"{text_of(message)}\n{calls}".lstrip()})
            else:
                plain.append(message)
    return plain


def with_guide(messages: list[Message], tools: Sequence[Message], syntax: CallSyntax) -> list[Message]:
    """Lists the tools in the system message, for a template that does not."""
    example = syntax.write([("tool_name", '{"argument": "value"}')])
    listing = "\n".join(as_json(tool.get("function", tool)) for tool in tools)
    guide = f"These tools are at hand:\n{listing}\n\nWhen one is needed, call it in this form:\n{example}"
    if not (count := _leading_systems(messages)):
        return [{"role": "system", "content": guide}, *messages]
    last = messages[count - 1]
    return [*messages[: count - 1], last | {"content": f"{text_of(last)}\n\n{guide}"}, *messages[count:]]
