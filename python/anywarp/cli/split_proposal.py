"""Chooses how a model should use several equal cards: as replicas, pipeline stages and tensor-parallel ranks."""

import contextlib
import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..errors import InvalidArgumentError, OutOfMemoryError
from . import console

Plan = dict[str, Any]  # as aw_plan_json gives it
_CARD_FLOPS = 150e12
_ACTIVATION_BYTES = 4


class Link(enum.Enum):
    direct = "direct"
    pcie = "pcie"
    host = "host"


# Assumed bytes a second through each card, and what the link is called.
_LINKS = {
    Link.direct: (150e9, "a direct link"),
    Link.pcie: (20e9, "PCIe"),
    Link.host: (8e9, "the host's memory"),
}


@dataclass(frozen=True)
class Split:
    tensor_parallel_size: int
    pipeline_parallel_size: int
    data_parallel_size: int

    def flags(self) -> str:
        return " ".join(f"--{name.replace('_', '-')} {size}" for name, size in vars(self).items() if size > 1)


@dataclass(frozen=True)
class Proposal:
    split: Split
    plan: Plan
    reasons: list[str]


def _divisors(number: int) -> list[int]:
    return [each for each in range(1, number + 1) if number % each == 0]


def _weight_bytes(plan: Plan) -> int:
    side = plan["placement"]["device"]
    return int(side["expert_bytes"] + side["other_weight_bytes"])


@dataclass(frozen=True)
class Proposer:
    whole: Plan  # on one card without a limit, with the context that is wanted
    gpus: int
    gpu_bytes: int
    link: Link
    plan_split: Callable[[Split, bool], Plan]  # with True, experts stay on the cards and the context is kept whole

    def propose(self) -> Proposal:
        """Takes the fewest cards that hold a copy, since replicas exchange nothing."""
        weights = _weight_bytes(self.whole)
        needs = f"{console.size(weights)} of weights and a cache for {self.whole['cache_tokens']:,} tokens"
        for cards in _divisors(self.gpus):
            for split in self._splits(cards) if cards * self.gpu_bytes > weights else ():
                with contextlib.suppress(OutOfMemoryError, InvalidArgumentError):
                    if self._holds_all(plan := self.plan_split(split, True)):
                        return Proposal(split, plan, [self._on_size(cards, needs), *self._on_split(split)])
        refusals = []
        for split in self._splits(self.gpus):
            try:
                reason = f"Even all the cards do not hold {needs}, so the context is shorter or the host has a part."
                return Proposal(split, self.plan_split(split, False), [reason, *self._on_split(split)])
            except (OutOfMemoryError, InvalidArgumentError) as error:
                refusals.append(error)
        raise next((error for error in refusals if isinstance(error, OutOfMemoryError)), refusals[0])

    def _holds_all(self, plan: Plan) -> bool:
        hosts = [stage["host"] for stage in plan["stages"] or [plan["placement"]]]
        return plan["cache_tokens"] >= self.whole["cache_tokens"] and not any(host and host["layers"] for host in hosts)

    def _sum_bytes(self, ranks: int) -> float:
        """What a token sends through each card's link, in two all-reduces a layer over a ring."""
        each = self.whole["hidden_size"] * _ACTIVATION_BYTES * 2 * (ranks - 1) / ranks
        return float(2 * self.whole["layers"] * each)

    def _wait(self, ranks: int) -> float:
        """The time of a prompt's sums, over that of its products."""
        products = 2 * self.whole["active_parameters"] / (ranks * _CARD_FLOPS)
        return float(self._sum_bytes(ranks) / _LINKS[self.link][0] / products)

    def _splits(self, cards: int) -> list[Split]:
        """The best first: the most ranks in a stage whose sums take less time than their products."""
        order = sorted(_divisors(cards), key=lambda ranks: ranks if self._wait(ranks) > 1 else -ranks)
        return [Split(ranks, cards // ranks, self.gpus // cards) for ranks in order]

    def _on_size(self, cards: int, needs: str) -> str:
        fit = "One card holds" if cards == 1 else f"It takes {cards} of the cards to hold"
        if cards == self.gpus:
            return f"{fit} {needs}."
        return f"{fit} {needs}. Replicas exchange nothing, so {self.gpus // cards} of them serve the most requests."

    def _on_split(self, split: Split) -> list[str]:
        ranks, stages = split.tensor_parallel_size, split.pipeline_parallel_size
        speed, name = _LINKS[self.link]
        link = f"Over {name}, taken as {speed / 1e9:.0f} GB/s beside cards of {_CARD_FLOPS / 1e12:.0f} TFLOP/s,"
        reasons = []
        if ranks > 1:
            reasons.append(
                f"{link} the sums of {ranks} tensor-parallel ranks add {self._wait(ranks):.0%} to a prompt's products. "
                "In return they read a layer's weights together, so each answer comes faster."
            )
        if stages > 1:
            cards, sent = ranks * stages, self.whole["stream_width"] * _ACTIVATION_BYTES
            traffic = f"{self._sum_bytes(cards) / 1024:,.0f} KiB through each link"
            if self._wait(cards) > 1:
                reasons.append(
                    f"{'Those' if ranks > 1 else f'{link} the sums'} of {cards} tensor-parallel ranks would add "
                    f"{self._wait(cards):.0%}: a token sends {traffic}, but {sent / 1024:,.0f} KiB from stage to stage."
                )
            else:
                reasons.append(f"The model cannot be split among {cards} tensor-parallel ranks on these cards.")
            reasons.append(
                f"{stages} stages are all busy with one long prompt, or with {stages} requests or more. A lone answer "
                "passes through them in turn, so it is no faster than on one stage with room for all."
            )
        return reasons
