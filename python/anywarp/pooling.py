"""Embeddings and scores of many texts: they go to the engine in batches, while later ones are still tokenized."""

import collections
import itertools
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from . import settings
from ._engine import Model, Texts
from ._request import Request
from .errors import InvalidArgumentError, UnsupportedError
from .text.pooling_inputs import Text

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_BATCH_TEXTS = 256
_IN_FLIGHT = 4  # batches for each replica. The others wait here, which keeps the engine's queue short

_DOES = {"generate": "generate text", "embed": "embed", "rerank": "rerank"}
_IS = {"generate": "a language model", "embed": "an embedder", "rerank": "a reranker"}


def check_task(info: Mapping[str, Any], task: str, instead: Mapping[str, str]) -> None:
    """`instead` says, for each task, what serves it."""
    if (own := info["task"]) != task:
        raise UnsupportedError(
            f"This model is {_IS[own]}, and cannot {_DOES[task]}. Use {instead[own]}, or load {_IS[task]}."
        )


def check_dimensions(info: Mapping[str, Any], dimensions: int | None) -> int:
    width: int = info["pooling"]["width"]
    return width if dimensions is None else settings.integer("dimensions", dimensions, 1, width)


def truncation(truncate: object) -> int | None:
    """As PoolingInputs takes it."""
    if not isinstance(truncate, bool):
        raise InvalidArgumentError(f"truncate must be True or False, not {truncate!r}.")
    return settings.INT32_MAX if truncate else None


def as_list(name: str, texts: Any) -> Sequence[Any]:
    if isinstance(texts, str | bytes | Mapping) or not isinstance(texts, Iterable):
        raise InvalidArgumentError(f"{name} must be a list of strings, not {type(texts).__name__}.")
    return list(texts)


def pack(texts: Iterable[Text]) -> Texts:
    packed = Texts(array("i"), array("i"), array("i"))
    for ids, document_length in texts:
        packed.tokens.fromlist(ids)
        packed.lengths.append(len(ids))
        packed.document_lengths.append(document_length)
    return packed


def shorten(info: Mapping[str, Any], vectors: "NDArray[np.float32]", dimensions: int) -> "NDArray[np.float32]":
    """Keeps the first values of each embedding, and normalises again if the model does."""
    import numpy as np

    if dimensions == vectors.shape[1]:
        return vectors
    kept = vectors[:, :dimensions].copy()
    if info["pooling"]["normalize"]:
        kept /= np.maximum(np.linalg.norm(kept, axis=1, keepdims=True), 1e-12)
    return kept


def compute(model: Model, texts: Iterator[Text], count: int) -> "NDArray[np.float32]":
    """[count, width], where a reranker's width is 1. A faulty text is found as fast as texts are tokenized."""
    import numpy as np

    results = np.empty((count, model.info["pooling"]["width"]), np.float32)
    waiting: collections.deque[tuple[int, Texts]] = collections.deque()
    flying: collections.deque[tuple[Request, NDArray[np.float32]]] = collections.deque()

    def advance(wait: bool) -> None:
        while flying and (flying[0][0].read() if wait else flying[0][0].poll())[1]:
            request, rows = flying.popleft()
            request.copy_results(rows)
            wait = False
        while waiting and len(flying) < _IN_FLIGHT * len(model.info["replicas"] or [model]):
            first, batch = waiting.popleft()
            flying.append((model.pool(batch), results[first : first + len(batch.lengths)]))

    try:
        for first in range(0, count, _BATCH_TEXTS):
            waiting.append((first, pack(itertools.islice(texts, _BATCH_TEXTS))))
            advance(wait=False)
        while flying:
            advance(wait=True)
    finally:
        for request, _ in flying:
            request.cancel()
    return results
