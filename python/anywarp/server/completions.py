"""/v1/completions."""

import asyncio
import functools
from typing import Any

from .._request import Logprobs, Request
from ..text.detokenizer import Detokenizer
from ..text.events import Content
from ..text.grammar import Grammar
from ..text.infill import Gap, Infill
from ..text.reasoning import Phase
from . import budget, limits
from .answer import LOGPROBS_PER_CHUNK, Answer, Task, until_done
from .choices import count_repeated, plan_choices
from .errors import ApiError
from .prompts import answer_rule, constrain, prompt_ids, sampling_of
from .protocol import CompletionRequest
from .service import Service
from .writer import Plan


class Echo:
    """A prompt's text and logprobs, which all its answers share."""

    def __init__(self) -> None:
        self.text: str | None = None
        self._scores: Request | None = None

    async def prepare(self, service: Service, task: Task) -> None:
        if self.text is not None:
            return
        self.text = ""
        if tokenizer := service.optional_tokenizer:
            whole = Detokenizer(tokenizer, False, task.shown)
            self.text = await service.off_loop(lambda: "".join(map(whole.feed, task.prompt)) + whole.flush())
        if "logprobs" in task.sampling and len(task.prompt) > 1:
            self._scores = service.model.score(task.prompt, task.sampling["logprobs"])
            await until_done(service, self._scores)

    def logprobs(self, first: int, end: int) -> list[Logprobs | None]:
        """The prompt's first token has none."""
        start = max(first, 1)
        known = self._scores.logprobs(start - 1, end - start) if self._scores else []
        return [*[None] * (start - first), *known]


class TextAnswer(Answer):
    def __init__(self, service: Service, task: Task, index: int, variant: int) -> None:
        super().__init__(service, task, index, variant)
        self._offset = 0  # characters before the next token that is described
        self._measurer = task.detokenizer(service)

    def take_choice(self, streaming: bool) -> dict[str, Any] | None:
        tokens, logprobs = self.take_tokens(streaming)
        text = "".join(event.text for event in self.take_events() if isinstance(event, Content))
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

    def __init__(self, service: Service, task: Task, index: int, variant: int, echo: Echo) -> None:
        super().__init__(service, task, index, variant)
        self._echo = echo
        self._undescribed = len(task.prompt) if "logprobs" in task.sampling else 0  # of the prompt's tokens
        if tokenizer := service.optional_tokenizer:
            self._measurer = Detokenizer(tokenizer, False, task.shown)

    @property
    def is_behind(self) -> bool:
        return self._undescribed > 0 or super().is_behind

    async def start(self, changed: asyncio.Event, arrived_at: float) -> None:
        await self._echo.prepare(self.service, self.task)
        self.add([Content(self._echo.text or "")])
        if "max_tokens" in self.task.sampling:
            await super().start(changed, arrived_at)
        else:
            self.finish_reason = "length"
        changed.set()

    def take_choice(self, streaming: bool) -> dict[str, Any] | None:
        if not streaming or self._undescribed <= LOGPROBS_PER_CHUNK:
            return super().take_choice(streaming)
        logprobs = super()._describe(self._take_prompt(LOGPROBS_PER_CHUNK))
        return {"index": self.index, "text": "", "logprobs": logprobs, "finish_reason": None}

    def _take_prompt(self, count: int) -> list[tuple[int, Logprobs | None]]:
        first = len(self.task.prompt) - self._undescribed
        self._undescribed -= count
        scores = self._echo.logprobs(first, first + count) if count else []
        return [*zip(self.task.prompt[first : first + count], scores, strict=True)]

    def _describe(self, scored: list[tuple[int, Logprobs | None]]) -> dict[str, Any]:
        return super()._describe(self._take_prompt(self._undescribed) + scored)


def _infill(service: Service, request: CompletionRequest) -> Infill | None:
    if not request.suffix:
        return None
    for other in ("echo", "truncate_prompt_tokens"):
        if getattr(request, other):
            raise ApiError(400, f"{other} cannot be used with suffix. Leave one of them out.", other)
    if not (infill := Infill.find(service.tokenizer)):
        message = "suffix is not supported by this model, which has no tokens to fill in the middle. Leave it out."
        raise ApiError(400, message, "suffix", "unsupported_parameter")
    return infill


def plan_completion(service: Service, request: CompletionRequest) -> Plan:
    name = service.name_for(request.model)
    if request.max_tokens == 0 and not request.echo:
        raise ApiError(400, "max_tokens is 0, which leaves nothing to return. Use 1 or more, or echo.", "max_tokens")
    limit = service.context if request.max_tokens < 0 else request.max_tokens
    sampling = sampling_of(service, request, limit or None, request.logprobs)
    if (infill := _infill(service, request)) and not request.ignore_eos:
        ends = [token for token in infill.end_token_ids if token < service.model.vocab_size]
        sampling["stop_token_ids"] = [*request.stop_token_ids, *ends]
    given: Any = request.prompt
    prompts = [given] if isinstance(given, str) or not given or isinstance(given[0], int) else given
    if len(prompts) * request.n > limits.ANSWERS:
        message = f"{len(prompts)} prompts with n = {request.n} are more than {limits.ANSWERS} answers. Send fewer."
        raise ApiError(400, message, "prompt")
    with service.within(budget.SCHEMAS):
        rule = answer_rule(request)
    constraint = constrain(service, request, Grammar(Phase.ANSWERING, rule)) if rule else None
    shown = range(service.model.vocab_size) if not request.skip_special_tokens else service.markers if rule else ()
    answers: list[TextAnswer] = []
    repeated = 0
    for prompt in prompts:
        asked = Gap(infill, prompt, request.suffix) if infill else prompt
        ids = prompt_ids(service, request, asked, request.add_special_tokens)
        task = Task(ids, sampling, constraint, shown=shown, return_token_ids=request.return_token_ids)
        repeated = count_repeated(service, request, task, repeated)
        kind = functools.partial(EchoedAnswer, echo=Echo()) if request.echo else TextAnswer
        answers += [kind(service, task, len(answers) + variant, variant) for variant in range(request.n)]
    choices = [answer.take_choice for answer in answers]
    return plan_choices(request, answers, choices, repeated, "cmpl", "text_completion", name)
