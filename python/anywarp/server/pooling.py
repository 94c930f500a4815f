"""/v1/embeddings, and /v1/rerank with the fields of Cohere, Jina and vLLM."""

import base64
import hashlib
import json
import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Protocol

from pydantic import AliasChoices, Field

from .. import pooling, settings
from .._engine import Texts
from ..text.pooling_inputs import PoolingInputs, Text, TooLongError
from . import limits
from .answer import until_done
from .call import Call
from .errors import ApiError, to_json, with_member
from .fields import Items, KnownFields, Values
from .foreign_tokens import understood
from .protocol import ModelRequest
from .service import Service

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_PART_VALUES = 8192  # floats that are written in one go, while other requests wait
_TEXT_BYTES = 512  # that the engine takes for a text, beside two copies of its tokens


class PoolingRequest(ModelRequest):
    without_effect = frozenset({"user"})
    neutral: ClassVar[Values] = {"priority": (0,), "add_special_tokens": (True,), "truncation_side": ("right",)}
    truncate: bool = Field(default=False, validation_alias=AliasChoices("truncate", "truncation"))
    truncate_prompt_tokens: Literal[-1] | Annotated[int, Field(ge=1)] | None = None  # -1 is the context
    cache_salt: str = ""

    @property
    def cut_at(self) -> int | None:
        if self.truncate_prompt_tokens is None:
            return pooling.truncation(self.truncate)
        return self.truncate_prompt_tokens if self.truncate_prompt_tokens > 0 else settings.INT32_MAX


class EmbeddingRequest(PoolingRequest):
    neutral: ClassVar[Values] = PoolingRequest.neutral | {
        "normalize": (),
        "embed_dtype": ("float32",),
        "endianness": ("native", "little"),
    }
    input: str | Items[str] | Items[int] | Items[Items[int]]
    encoding_format: Literal["float", "base64"] = "float"
    dimensions: int | None = None
    prompt_name: str | None = None


class Document(KnownFields):
    text: str


class RerankRequest(PoolingRequest):
    neutral: ClassVar[Values] = PoolingRequest.neutral | {"rank_fields": (["text"],), "max_chunks_per_doc": (1,)}
    query: str
    documents: Items[str | Document]
    top_n: int = Field(default=0, ge=0, validation_alias=AliasChoices("top_n", "top_k"))  # 0 is all
    return_documents: bool = False
    max_tokens_per_doc: int | None = Field(default=None, ge=1)
    instruction: str | None = None


class ResultWriter(Protocol):
    def write(self, info: dict[str, Any], results: "NDArray[np.float32]", head: dict[str, Any]) -> Iterator[bytes]:
        """The response in parts. `head` holds the model's name and the usage."""


@dataclass(frozen=True)
class EmbeddingWriter:
    dimensions: int
    as_base64: bool

    def write(self, info: dict[str, Any], results: "NDArray[np.float32]", head: dict[str, Any]) -> Iterator[bytes]:
        numbers = b"[%b]" % b",".join([b"%.9g"] * self.dimensions)  # nine digits give the same float32 back

        def entry(index: int, vector: "NDArray[np.float32]") -> bytes:
            if self.as_base64:
                values = b'"%b"' % base64.b64encode(vector.astype("<f4").tobytes())
            else:
                values = numbers % tuple(vector.tolist())
            return b'%b{"object":"embedding","index":%d,"embedding":%b}' % (b"," * (index > 0), index, values)

        yield with_member(to_json({"object": "list", **head}), "data", b"[")[:-1]
        rows = max(_PART_VALUES // self.dimensions, 1)
        for first in range(0, len(results), rows):
            vectors = pooling.shorten(info, results[first : first + rows], self.dimensions)
            yield b"".join(entry(*each) for each in enumerate(vectors, first))
        yield b"]}"


@dataclass(frozen=True)
class RerankWriter:
    top_n: int
    documents: list[bytes] | None  # as JSON, if they are to be returned

    def write(self, info: dict[str, Any], results: "NDArray[np.float32]", head: dict[str, Any]) -> Iterator[bytes]:
        scores = results[:, 0].tolist()

        def entry(index: int) -> bytes:
            members = to_json({"index": index, "relevance_score": scores[index]})
            return with_member(members, "document", self.documents[index]) if self.documents else members

        best = sorted(range(len(scores)), key=lambda index: -scores[index])[: self.top_n or None]
        members = to_json({"id": f"rerank-{secrets.token_hex(12)}", **head})
        yield with_member(members, "results", b"[%b]" % b",".join(map(entry, best)))


@dataclass(frozen=True)
class PoolingPlan:
    model: str
    texts: Texts
    cache_salt: str
    writer: ResultWriter


def _check_count(count: int, param: str) -> None:
    if count > limits.POOLED_TEXTS:
        message = f"The request has {count} texts, and the limit is {limits.POOLED_TEXTS}. Send them in parts."
        raise ApiError(400, message, param, "too_many_inputs")


def _bytes_in(text: str) -> int:
    return len(text.encode(errors="replace"))


def _check_sizes(sizes: Iterable[int], most_tokens: int, param: str) -> None:
    """A text has no more tokens than bytes, and the model reads no more than `most_tokens` of each."""
    if sum(min(size, most_tokens) for size in sizes) > limits.POOLED_BYTES:
        message = f"The texts are larger than the limit of {limits.POOLED_BYTES >> 20} MiB. Send them in parts."
        raise ApiError(400, message, param, "max_tokens_per_request")


def _plan(
    service: Service, request: PoolingRequest, param: str, texts: Iterator[Text], writer: ResultWriter
) -> PoolingPlan:
    name = service.name_for(request.model)
    try:
        packed = pooling.pack(texts)
    except TooLongError as error:
        raise ApiError(400, str(error), param, "context_length_exceeded") from None
    salt = hashlib.sha256(json.dumps([service.caller, request.cache_salt]).encode()).hexdigest()
    return PoolingPlan(name, packed, salt, writer)


def plan_embeddings(tiktoken_file: Path | None, service: Service, request: EmbeddingRequest) -> PoolingPlan:
    given: Any = request.input
    if given == []:
        raise ApiError(400, "The input is an empty list. Give at least one text.", "input")
    texts = [given] if isinstance(given, str) or isinstance(given[0], int) else given
    _check_count(len(texts), "input")
    if not isinstance(texts[0], str):
        texts = understood(texts, service.optional_tokenizer, tiktoken_file)
    info = service.model.info
    writer = EmbeddingWriter(pooling.check_dimensions(info, request.dimensions), request.encoding_format == "base64")
    inputs = PoolingInputs(service.optional_tokenizer, info, request.cut_at)
    _check_sizes(map(_bytes_in if isinstance(texts[0], str) else len, texts), inputs.most_tokens, "input")
    return _plan(service, request, "input", inputs.texts(texts, request.prompt_name), writer)


def plan_rerank(service: Service, request: RerankRequest) -> PoolingPlan:
    _check_count(len(request.documents), "documents")
    documents = [each if isinstance(each, str) else each.text for each in request.documents]
    cut_at = request.cut_at or pooling.truncation(request.max_tokens_per_doc is not None)
    inputs = PoolingInputs(service.optional_tokenizer, service.model.info, cut_at)
    shared, cut = _bytes_in(request.query + (request.instruction or "")), request.max_tokens_per_doc or service.context
    _check_sizes((shared + min(_bytes_in(text), cut) for text in documents), inputs.most_tokens, "documents")
    pairs = inputs.pairs(request.query, documents, request.instruction, request.max_tokens_per_doc)
    returned = [to_json({"text": text}) for text in documents] if request.return_documents else None
    return _plan(service, request, "documents", pairs, RerankWriter(request.top_n, returned))


class Pooling(Call):
    """It takes one place in the queue, however many texts it has. The engine lets the texts of all calls take turns."""

    def __init__(
        self, service: Service, task: str, kind: type[PoolingRequest], make_plan: Callable[[Service, Any], PoolingPlan]
    ) -> None:
        super().__init__(service)
        self._task, self._kind, self._make_plan = task, kind, make_plan

    async def _respond(self) -> None:
        import numpy as np

        service = self._service
        service.check_task(self._task)
        service.check_health()
        plan, size = await self._run(self._kind, self._make_plan)
        self._drop_body()
        texts = plan.texts
        results = np.empty((len(texts.lengths), service.model.info["pooling"]["width"]), np.float32)
        in_engine = 2 * len(texts.tokens) * texts.tokens.itemsize + len(results) * _TEXT_BYTES + results.nbytes
        service.prepared.hold(self, size + in_engine + results.nbytes)
        self._record.pooled = {"texts": len(results), "prompt": len(texts.tokens)}
        if len(results) > 0:
            await self._compute(plan, results)
        usage = dict.fromkeys(("prompt_tokens", "total_tokens"), len(texts.tokens))
        parts = plan.writer.write(service.model.info, results, {"model": plan.model, "usage": usage})
        if results.size <= _PART_VALUES and size <= limits.SMALL_BYTES:
            return await self._send_json(b"".join(parts))
        return await self._send_json_in_parts(parts)

    async def _compute(self, plan: PoolingPlan, results: "NDArray[np.float32]") -> None:
        service = self._service
        request = service.model.pool(plan.texts, plan.cache_salt)
        await until_done(service, request)
        request.copy_results(results)
        service.metrics.prompt_tokens.inc(len(plan.texts.tokens))
        service.metrics.latency.observe(time.monotonic() - self._arrived_at)
