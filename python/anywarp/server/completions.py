"""/v1/completions."""

import asyncio
from typing import Any

from .._request import Logprobs
from ..stream import Piece
from ..text.grammar import Grammar
from ..text.incremental import Detokenizer
from ..text.reasoning import Phase
from . import limits
from .answer import Answer, Plan, Task, check_not_cancelled
from .errors import ApiError
from .prompts import answer_rule, constrain, prompt_ids
from .protocol import CompletionRequest
from .service import Service


async def _score(service: Service, tokens: list[int], top_logprobs: int) -> list[Logprobs]:
    """Of each token but the first."""
    if len(tokens) < 2:
        return []
    request, news = service.model.score(tokens, top_logprobs), asyncio.Event()
    tag = service.dispatcher.listen(request, news.set)
    try:
        while not (progress := request.poll())[1]:
            if not progress[0]:
                await news.wait()
                news.clear()
        check_not_cancelled(progress[1])
    finally:
        request.cancel()
        service.dispatcher.forget(tag)
    return await service.off_loop(request.logprobs, 0, len(tokens) - 1)


class TextAnswer(Answer):
    def __init__(self, service: Service, task: Task, index: int, variant: int) -> None:
        super().__init__(service, task, index, variant)
        self._text: list[str] = []  # unsent
        self._offset = 0  # characters before the next token that is described
        self._measurer = task.detokenizer(service)

    def absorb(self, piece: Piece) -> str | None:
        self._text.append(piece.text)
        return piece.finish_reason

    def take_choice(self, streaming: bool) -> dict[str, Any] | None:
        tokens, logprobs = self.take_tokens(streaming)
        text, self._text = "".join(self._text), []
        if not (text or tokens or self.finish_reason):
            return None
        return {
            "index": self.index,
            "text": text,
            "logprobs": self._describe([*zip(tokens, logprobs, strict=True)]) if logprobs is not None else None,
            "finish_reason": self.sent_finish_reason,
            **self.token_id_fields(tokens),
        }

    def _describe(self, scored: list[tuple[int, Logprobs | None]]) -> dict[str, Any]:
        offsets = []
        for token, _ in scored:
            offsets.append(self._offset)
            self._offset += len(self._measurer.feed(token)) if self._measurer else 0
        return {
            "tokens": [self._name(token) for token, _ in scored],
            "token_logprobs": [own and own.logprob for _, own in scored],
            "top_logprobs": [own and self._by_name(own.top | {token: own.logprob}) for token, own in scored],
            "text_offset": offsets,
        }

    def _by_name(self, logprobs: dict[int, float]) -> dict[str, float]:
        named: dict[str, float] = {}
        for token, logprob in logprobs.items():
            named.setdefault(self._name(token), logprob)
        return named

    def _name(self, token: int) -> str:
        spelled = self.service.tokenizer.shown_bytes(token) if self.service.optional_tokenizer else b""
        try:
            return spelled.decode() or f"token_id:{token}"
        except UnicodeDecodeError:
            return "bytes:" + "".join(f"\\x{byte:02x}" for byte in spelled)


class EchoedAnswer(TextAnswer):
    """Begins with its prompt. Without max_tokens in its sampling, that is all."""

    async def start(self, changed: asyncio.Event, arrived_at: float) -> None:
        prompt, tokenizer = self.task.prompt, self.service.optional_tokenizer
        self._scored: list[tuple[int, Logprobs | None]] = []
        if tokenizer:
            whole = Detokenizer(tokenizer, False, self.task.shown)
            self._text.append(await self.service.off_loop(lambda: "".join(map(whole.feed, prompt)) + whole.flush()))
            self._measurer = Detokenizer(tokenizer, False, self.task.shown)
        if "logprobs" in self.task.sampling:
            scores = await _score(self.service, prompt, self.task.sampling["logprobs"])
            self._scored = [*zip(prompt, [None, *scores], strict=True)]
        if "max_tokens" in self.task.sampling:
            await super().start(changed, arrived_at)
        else:
            self.finish_reason = "length"
        changed.set()

    def _describe(self, scored: list[tuple[int, Logprobs | None]]) -> dict[str, Any]:
        scored, self._scored = self._scored + scored, []
        return super()._describe(scored)


def plan_completion(service: Service, request: CompletionRequest) -> Plan:
    name = service.name_for(request.model)
    if request.max_tokens == 0 and not request.echo:
        raise ApiError(400, "max_tokens is 0, which leaves nothing to return. Use 1 or more, or echo.", "max_tokens")
    sampling = request.sampling(request.max_tokens or None, request.logprobs)
    given: Any = request.prompt
    prompts = [given] if isinstance(given, str) or not given or isinstance(given[0], int) else given
    if len(prompts) * request.n > limits.ANSWERS:
        message = f"{len(prompts)} prompts with n = {request.n} are more than {limits.ANSWERS} answers. Send fewer."
        raise ApiError(400, message, "prompt")
    rule = answer_rule(request)
    constraint = constrain(service, request, Grammar(Phase.ANSWERING, rule)) if rule else None
    shown = range(service.model.vocab_size) if not request.skip_special_tokens else service.markers if rule else ()
    kind = EchoedAnswer if request.echo else TextAnswer
    answers: list[Answer] = []
    for prompt in prompts:
        ids = prompt_ids(service, request, prompt, request.add_special_tokens)
        task = Task(ids, sampling, constraint, shown=shown, return_token_ids=request.return_token_ids)
        answers += [kind(service, task, len(answers) + variant, variant) for variant in range(request.n)]
    return Plan(answers, name, "cmpl", "text_completion", "text_completion")
