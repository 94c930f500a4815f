"""What an answer is made of, in the order in which it arrives. Each protocol has its own way to send these."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Reasoning:
    text: str


@dataclass(frozen=True)
class Content:
    text: str


@dataclass(frozen=True)
class CallStart:
    name: str


@dataclass(frozen=True)
class Arguments:
    """More of the latest call's arguments. Once the answer has ended, its parts together are one JSON object."""

    text: str


Event = Reasoning | Content | CallStart | Arguments
