"""What planning a request needs to know of the model. The server and its workers each have one."""

import functools
import json
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from ..text.conversation import ChatStyle
from ..text.tokenizer import Tokenizer
from .budget import Budget
from .errors import ApiError
from .masks import Constraint


class Described(Protocol):
    @property
    def info(self) -> dict[str, Any]: ...

    @property
    def vocab_size(self) -> int: ...


@dataclass(frozen=True)
class ModelFacts:
    """Stands for the model in a worker, which has no engine."""

    info: dict[str, Any]
    vocab_size: int


class Planner:
    caller = ""  # in a worker: the digest of the API key that the request in hand came with
    is_retry = False  # in a worker: another one passed its budget on this request, after allow_retry()

    def __init__(self, model: Described, tokenizer: Tokenizer | None, names: Sequence[str]) -> None:
        self.model = model
        self.optional_tokenizer = tokenizer
        self.names = names
        self.context: int = model.info["max_model_len"]

    @property
    def sees(self) -> bool:
        """Whether the model takes images."""
        return bool(self.model.info.get("vision"))

    @property
    def tokenizer(self) -> Tokenizer:
        if not self.optional_tokenizer:
            raise ApiError(400, "The model has no tokenizer that anywarp reads. Send token ids to /v1/completions.")
        return self.optional_tokenizer

    @property
    def style(self) -> ChatStyle:
        return self.tokenizer.chat_style

    @functools.cached_property
    def markers(self) -> frozenset[int]:
        """Tokens that the parsers of a chat must see, even where they are special."""
        return frozenset(self._in_vocabulary(self.tokenizer.marker_ids))

    @functools.cached_property
    def end_tokens(self) -> list[int]:
        return self._in_vocabulary([*self.tokenizer.end_token_ids, *self.model.info["eos_token_ids"]])

    def name_for(self, asked: str) -> str:
        if asked and asked not in self.names:
            message = (
                f"There is no model {json.dumps(asked[:200])} here. Ask for {json.dumps(self.names[0])}, "
                "or start the server with that --served-model-name."
            )
            raise ApiError(404, message, "model", "model_not_found")
        return asked or self.names[0]

    def within(self, step: Budget) -> AbstractContextManager[None]:
        """Holds one step of a job to a budget of its own. The job's clock stands still meanwhile."""
        raise NotImplementedError("Only workers have budgets.")

    def allow_retry(self) -> None:
        """From now on, a job that passes its budget is not refused, but run again with `is_retry`."""
        raise NotImplementedError("Only workers have budgets.")

    def constraint(self, lark: str, tools: int) -> Constraint:
        """Compiles the grammar, so that a faulty one fails now."""
        raise NotImplementedError("Only workers compile grammars.")

    def _in_vocabulary(self, tokens: Sequence[int]) -> list[int]:
        return [token for token in dict.fromkeys(tokens) if token < self.model.vocab_size]
