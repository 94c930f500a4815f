"""The class that most programs need."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, overload

from . import pooling, settings
from ._engine import Model, Progress, check_model, model_options
from .errors import InvalidArgumentError
from .hub import resolve, resolve_adapter, resolve_drafts
from .images.prompt import encode_chat
from .images.tiles import Tile
from .options import LoadOptions
from .settings import Sampling
from .stream import Reply, ReplyStream
from .text.detokenizer import Detokenizer
from .text.pooling_inputs import PoolingInputs
from .text.template_options import TemplateOptions
from .text.tokenizer import Messages, Tokenizer

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from typing_extensions import Unpack

Prompt = str | Sequence[int]
_METHODS = {"generate": "generate() or chat()", "embed": "embed()", "rerank": "rerank()"}


def _first(items: object) -> object:
    is_list = isinstance(items, Sequence) and not isinstance(items, str)
    return items[0] if is_list and items else None  # type: ignore[index]


class LLM:
    """A model on a device. Any number of threads may use it at once, and their requests are batched.

    `model` is a folder, a file in one, a GGUF file or a hub name. The keywords mirror the command line's flags, and
    None leaves the choice to the engine. `tokenizer` replaces the model's own. `progress(done, total)` follows the
    load, in bytes. Under mpiexec with a `tensor_parallel_size`, only rank 0 returns: the other processes compute their
    shares, and exit when it closes the model.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        device: str = "auto",
        dtype: str = "auto",
        *,
        hub: str = "huggingface",
        tokenizer: Tokenizer | None = None,
        chat_template: str | os.PathLike[str] | None = None,
        default_chat_template_kwargs: Mapping[str, Any] | None = None,
        progress: Progress | None = None,
        **options: "Unpack[LoadOptions]",
    ) -> None:
        model_options(device, dtype, **options)  # so that a wrong one is refused before any download
        template = TemplateOptions.read(chat_template, default_chat_template_kwargs)
        if tokenizer and template != TemplateOptions():
            tokenizer = Tokenizer(tokenizer.source, template)
        if (lora := options.get("lora")) is not None:
            options["lora"] = resolve_adapter(lora, hub)
        path = resolve(model, hub, check=None if tokenizer else Tokenizer.find, options=options)
        self._home = check_model(path, options=options).home
        self._tokenizer = tokenizer or Tokenizer.find(self._home, template)  # its faults show before the load
        self._model = Model(path, model_options(device, dtype, **resolve_drafts(options, hub)), progress)

    @property
    def info(self) -> dict[str, Any]:
        """What was loaded, on which device and why: the keys of aw_model_info_json."""
        return dict(self._model.info)

    @property
    def tokenizer(self) -> Tokenizer:
        return self._tokenizer or Tokenizer(self._home)  # which explains what is missing

    def stats(self) -> dict[str, Any]:
        """What it is doing now: the keys of aw_model_stats_json."""
        return self._model.stats()

    def tokenize(self, text: str, *, add_special_tokens: bool = True) -> list[int]:
        """The ids that `generate(text)` would run."""
        return self.tokenizer.encode(text, add_special_tokens=add_special_tokens)

    def detokenize(self, ids: Sequence[int], *, skip_special_tokens: bool = False) -> str:
        ids = settings.token_ids("ids", ids, self._model.vocab_size)
        return self.tokenizer.decode(ids, skip_special_tokens=skip_special_tokens)

    @overload
    def generate(self, prompt: Prompt, **sampling: "Unpack[Sampling]") -> Reply: ...  # type: ignore[overload-overlap]

    @overload
    def generate(self, prompt: Sequence[Prompt], **sampling: "Unpack[Sampling]") -> list[Reply]: ...

    def generate(self, prompt: Any, **sampling: "Unpack[Sampling]") -> Reply | list[Reply]:
        """Continues a text or a list of token ids. A list of prompts runs as a batch and gives a list."""
        first = _first(prompt)
        if isinstance(first, Mapping):
            raise InvalidArgumentError("generate() takes text or token ids. Give messages to chat().")
        if not hasattr(first, "__len__"):
            return self._continue(prompt, sampling).wait()
        with contextlib.ExitStack() as cancel_on_failure:
            streams = [cancel_on_failure.enter_context(self._continue(each, sampling)) for each in prompt]
            return [stream.wait() for stream in streams]

    def chat(
        self,
        messages: Messages,
        *,
        chat_template_kwargs: Mapping[str, Any] | None = None,
        **sampling: "Unpack[Sampling]",
    ) -> Reply:
        """Answers `[{"role": ..., "content": ...}, ...]` through the model's chat template.

        A content may be a list of parts. A picture is `{"type": "image_url", "image_url": {"url": "data:..."}}`, or
        `{"type": "image", "image": ...}` with a Pillow image, a file's bytes or a pathlib.Path.
        """
        return self._answer(messages, chat_template_kwargs, sampling).wait()

    def stream(
        self,
        prompt: Prompt | Messages,
        *,
        chat_template_kwargs: Mapping[str, Any] | None = None,
        **sampling: "Unpack[Sampling]",
    ) -> ReplyStream:
        """Starts as `generate` or `chat` would, and returns at once."""
        if chat_template_kwargs is not None or isinstance(_first(prompt), Mapping):
            return self._answer(prompt, chat_template_kwargs, sampling)
        return self._continue(prompt, sampling)

    def embed(
        self,
        texts: str | Sequence[str] | Sequence[Sequence[int]],
        *,
        prompt_name: str | None = None,
        dimensions: int | None = None,
        truncate: bool = False,
    ) -> "NDArray[np.float32]":
        """[texts, width], or [width] for one string. Pooled and normalised as the model's files say.

        `prompt_name` puts one of their prompts, such as "query", before each text. `dimensions` keeps only the first
        values. A text that is too long is refused, unless `truncate`. Token ids must have their special tokens.
        """
        info = self._model.info
        pooling.check_task(info, "embed", _METHODS)
        dimensions = pooling.check_dimensions(info, dimensions)
        listed = [texts] if isinstance(texts, str) else pooling.as_list("texts", texts)
        inputs = PoolingInputs(self._tokenizer, info, pooling.truncation(truncate)).texts(listed, prompt_name)
        vectors = pooling.shorten(info, pooling.compute(self._model, inputs, len(listed)), dimensions)
        return vectors.reshape(-1) if isinstance(texts, str) else vectors

    def rerank(
        self, query: str, documents: Sequence[str], *, instruction: str | None = None, truncate: bool = False
    ) -> "NDArray[np.float32]":
        """A score from 0 to 1 for each document, in their order. `instruction` is for a model whose prompt has one."""
        pooling.check_task(self._model.info, "rerank", _METHODS)
        listed = pooling.as_list("documents", documents)
        inputs = PoolingInputs(self._tokenizer, self._model.info, pooling.truncation(truncate))
        return pooling.compute(self._model, inputs.pairs(query, listed, instruction), len(listed)).reshape(-1)

    def logits(self, ids: Sequence[int], prompt_count: int | None = None) -> "NDArray[np.float32]":
        """[tokens, vocabulary]. The tokens after the first `prompt_count` go one at a time through the cache."""
        ids = settings.token_ids("ids", ids, self._model.vocab_size)
        if prompt_count is None:
            return self._model.logits(ids, len(ids))
        return self._model.logits(ids, settings.integer("prompt_count", prompt_count, 0, len(ids)))

    def close(self) -> None:
        """Frees the model. Unfinished requests, in any thread, raise CancelledError."""
        self._model.close()

    def __enter__(self) -> "LLM":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _answer(self, messages: Any, variables: Mapping[str, Any] | None, sampling: Sampling) -> ReplyStream:
        pooling.check_task(self._model.info, "generate", _METHODS)
        ids, tiles = encode_chat(self.tokenizer, self._model.info, messages, variables)
        return self._submit(ids, sampling, continues_text=False, tiles=tiles)

    def _continue(self, prompt: Any, sampling: Sampling) -> ReplyStream:
        return self._submit(self.tokenize(prompt) if isinstance(prompt, str) else prompt, sampling, continues_text=True)

    def _submit(
        self, prompt: Any, sampling: Sampling, *, continues_text: bool, tiles: Sequence[Tile] = ()
    ) -> ReplyStream:
        ids = settings.token_ids("the prompt", prompt, self._model.vocab_size)
        checked = settings.check_sampling(sampling)
        tokenizer = self.tokenizer if checked.get("stop") else self._tokenizer
        return ReplyStream.start(
            self._model, ids, checked, Detokenizer(tokenizer, continues_text) if tokenizer else None, tiles=tiles
        )
