"""Pairs calls with their results, for templates that give results no id."""

import itertools
from collections.abc import Sequence

from ..messages import Message


def in_call_order(messages: Sequence[Message]) -> list[Message]:
    """Clients send each result when it is ready. One without a known id keeps its place."""
    turns: list[Message] = []
    for is_result, group in itertools.groupby(messages, lambda message: message["role"] == "tool"):
        calls = turns[-1].get("tool_calls", ()) if is_result and turns else ()
        places = {call["id"]: i for i, call in enumerate(calls) if isinstance(call.get("id"), str)}
        placed = [(places.get(str(message.get("tool_call_id")), i), i, message) for i, message in enumerate(group)]
        turns += (message for *_, message in sorted(placed))
    return turns


def one_call_a_turn(messages: Sequence[Message]) -> list[Message]:
    """Each call gets a message, which its result follows. Text and reasoning stay with the first in the chat."""
    turns: list[Message] = []
    waiting: list[Message] = []  # calls that go before the results to come, last first
    said: Message = {}  # the message that they came in, until one of them is placed

    def place(call: Message) -> None:
        nonlocal said
        turns.append({"role": "assistant", "content": "", **said, "tool_calls": [call]})
        said = {}

    for message in messages:
        if message["role"] != "tool":
            while waiting:
                place(waiting.pop())
        elif waiting:
            # Results may come in any order; a nearby call with the same id is the right one.
            ids, wanted = [call.get("id") for call in waiting[:-65:-1]], message.get("tool_call_id")
            place(waiting.pop(-1 - (ids.index(wanted) if wanted in ids else 0)))
        if "tool_calls" in message:
            said, waiting = message, list(reversed(message["tool_calls"]))
        else:
            turns.append(message)
    while waiting:
        place(waiting.pop())
    return turns
