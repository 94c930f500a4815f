"""How well a model predicts a text, and how far its predictions lie from those of a reference."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._engine import Model, Progress
from .errors import NumericError

_ROWS = 8  # of logits at a time, so that the temporaries stay in the cache


def _log_probabilities(logits: NDArray[np.float32]) -> NDArray[np.float64]:
    if not np.isfinite(logits).all():
        raise NumericError("The logits are not finite. Try --dtype float32; if that fails, the weights are damaged.")
    shifted: NDArray[np.float64] = logits.astype(np.float64)
    shifted -= shifted.max(axis=1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return shifted


def _perplexity(mean_loss: float) -> float:
    return math.exp(min(mean_loss, 709))  # the largest that a float, and so JSON, can hold


def _sums(targets: Sequence[int], logits: Sequence[NDArray[np.float32]]) -> NDArray[np.float64]:
    """Of the loss and, if there are logits of a reference too, of its loss, the divergence and the agreements."""
    sums = np.zeros(4)
    for first in range(0, len(targets), _ROWS):
        ours, *others = (_log_probabilities(each[first : first + _ROWS]) for each in logits)
        actual = (np.arange(len(ours)), list(targets[first : first + _ROWS]))
        sums[0] -= ours[actual].sum()
        for theirs in others:
            sums[1] -= theirs[actual].sum()
            sums[2] += (np.exp(theirs) * (theirs - ours)).sum()
            sums[3] += (theirs.argmax(axis=1) == ours.argmax(axis=1)).sum()
    return sums


def measure(
    model: Model,
    reference: Model | None,
    ids: Sequence[int],
    start: list[int],
    context: int,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Predicts each token once, in separate windows of `context` tokens that begin with `start`.

    `start` is the model's start token, or empty; then a window begins with the token before the first that it
    predicts, and the text's very first is not predicted.
    """
    models = [model, reference] if reference else [model]
    skipped = 0 if start else 1
    count = len(ids) - skipped
    sums = np.zeros(4)
    for first in range(skipped, len(ids), context):
        if progress:
            progress(first - skipped, count)
        targets = ids[first : first + context]
        window = [*(start or [ids[first - 1]]), *targets[:-1]]
        sums += _sums(targets, [each.logits(window, len(window)) for each in models])
    loss, reference_loss, divergence, agreement = map(float, sums / count)
    result = {"perplexity": _perplexity(loss), "tokens": count, "context": context}
    if not reference:
        return result
    return result | {
        "reference_perplexity": _perplexity(reference_loss),
        "kl_divergence": divergence,
        "top1_agreement": agreement,
    }
