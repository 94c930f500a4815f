"""`anywarp run` and `anywarp chat`."""

import contextlib
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

from .._engine import model_options
from ..errors import InvalidArgumentError, NumericError
from ..llm import LLM
from ..pooling import check_task
from ..stream import ReplyStream
from ..text.reasoning import USUAL_MARKS
from ..text.tokenizer import Tokenizer
from . import console, stdin
from .flags import AnswerFlags, EngineFlags, ModelArgument, SamplingFlags, TemplateFlags
from .terminal import AnswerPrinter, is_terminal

_HELP = 'Ctrl-C stops an answer, """ opens and closes several lines, /clear starts again, /exit or Ctrl-D leaves.'


def run(
    model: ModelArgument,
    *,
    prompt: Annotated[str | None, Option("--prompt", "-p", help="The question. Piped text goes before it.")] = None,
    use_stdin: Annotated[
        bool | None,
        Option("--stdin/--no-stdin", help="Wait for standard input, or leave it unread. Default: read it if piped."),
    ] = None,
    raw: Annotated[bool, Option("--raw", help="Continue the text as it is, without the chat template.")] = False,
    image: Annotated[
        list[Path] | None, Option(metavar="FILE", help="A picture that the question is about. May be repeated.")
    ] = None,
    answer: AnswerFlags,
    template: TemplateFlags,
    sampling: SamplingFlags,
    engine: EngineFlags,
) -> None:
    """Answer one prompt."""
    if raw and (answer.opening or answer.variables or template.chat_template or template.options.variables):
        raise BadParameter("--raw skips the chat template, which --system and the template's flags are for.")
    if raw and image:
        raise BadParameter("--raw skips the chat template, which gives each --image its place.")
    engine.follow_unless_first(model, model_options(**engine.keywords(max_num_seqs=1)))
    pictures = [{"type": "image", "image": _read_picture(path)} for path in image or []]
    if prompt is None and use_stdin is None:
        use_stdin = not is_terminal(sys.stdin)
    piped = stdin.Context(use_stdin)
    if not (prompt or piped.text):
        raise BadParameter("give a prompt with -p TEXT or on standard input.")

    def text() -> str:
        if not prompt:
            return piped.text
        return piped.text.rstrip() + "\n\n" + prompt if piped.text.strip() else prompt

    def messages(*before: dict[str, Any]) -> list[dict[str, Any]]:
        content = [*before, {"type": "text", "text": text()}] if before else text()
        return [*answer.opening, {"role": "user", "content": content}]

    settings = answer.settings | sampling.settings
    with _load(
        model,
        engine,
        template,
        lambda t: t.encode(text()) if raw else t.encode_chat(messages(), answer.variables),
        needs_vision=bool(pictures),
    ) as llm:
        console.describe_sampling(llm.info["sampling"], settings, engine.overridden_sampling())
        piped.wait()
        variables = None if raw else answer.variables
        before = llm.stats()
        _print_answer(
            llm.stream(text() if raw else messages(*pictures), chat_template_kwargs=variables, **settings), llm, before
        )
    piped.refuse_late_text()


def chat(
    model: ModelArgument, *, answer: AnswerFlags, template: TemplateFlags, sampling: SamplingFlags, engine: EngineFlags
) -> None:
    """Hold a conversation."""
    history = list(answer.opening)
    settings = answer.settings | sampling.settings
    trial = [*history, {"role": "user", "content": "Hello"}]
    with _load(model, engine, template, lambda tokenizer: tokenizer.encode_chat(trial, answer.variables)) as llm:
        console.describe_sampling(llm.info["sampling"], settings, engine.overridden_sampling())
        if is_terminal(sys.stdin):
            console.note(_HELP)
        while (text := _read_turn()).strip() != "/exit":
            if text.strip() == "/clear":
                history = list(answer.opening)
                console.note("Starting again.")
            elif text.strip():
                asked = [*history, {"role": "user", "content": text}]
                try:
                    with contextlib.suppress(KeyboardInterrupt):
                        before = llm.stats()
                        stream = llm.stream(asked, chat_template_kwargs=answer.variables, **settings)
                        try:
                            _print_answer(stream, llm, before)
                        except KeyboardInterrupt:
                            console.note("Stopped.")
                        history = [*asked, _as_message(stream.reply.text, llm.tokenizer)]
                except (InvalidArgumentError, NumericError) as error:
                    if not sys.stdin.isatty():
                        raise
                    console.error(f"{error} That message was left out; /clear starts again.")


def _as_message(answer: str, tokenizer: Tokenizer) -> dict[str, str]:
    """With the reasoning in its own field, since the later templates do not look for it in the content."""
    reasoning, closed, content = answer.partition(USUAL_MARKS.close)
    if not closed or not tokenizer.chat_style.traits.reads_reasoning:
        return {"role": "assistant", "content": answer}
    reasoning = reasoning.strip().removeprefix(USUAL_MARKS.open).lstrip()
    return {"role": "assistant", "reasoning_content": reasoning, "content": content.lstrip()}


def _read_picture(path: Path) -> object:
    """Before the load, so that a faulty file costs no wait."""
    from ..images.decoding import decode, open_picture

    try:
        return decode(open_picture(path))
    except InvalidArgumentError as error:
        raise BadParameter(f"{path}: {error}", param_hint="--image") from None


def _load(
    model: str,
    engine: EngineFlags,
    template: TemplateFlags,
    try_tokenizer: Callable[[Tokenizer], object],
    needs_vision: bool = False,
) -> LLM:
    def check(preview: Path) -> None:
        try_tokenizer(Tokenizer(preview, template.options))

    path = engine.resolve(model, check=check)
    inspected = engine.check(path)
    check_task({"task": inspected.task}, "generate", {inspected.task: "`anywarp serve`"})
    if needs_vision and inspected.no_vision:
        raise InvalidArgumentError(f"The model reads only text, not images. {inspected.no_vision}")
    tokenizer = Tokenizer(inspected.home, template.options)
    try_tokenizer(tokenizer)
    with console.progress_bar("Loading") as progress:
        llm = LLM(path, tokenizer=tokenizer, progress=progress, **engine.keywords(max_num_seqs=1))
    console.describe(llm.info)
    return llm


def _print_answer(stream: ReplyStream, llm: LLM, stats_before: Mapping[str, Any]) -> None:
    start = time.perf_counter()
    printer = AnswerPrinter()
    arrivals = []  # (seconds, tokens)
    with stream:
        try:
            for piece in stream:
                arrivals.append((time.perf_counter() - start, len(piece.token_ids)))
                printer.print(piece.text)
        finally:
            printer.print("\n")
    reply = stream.reply
    prompt, answer = len(reply.prompt_token_ids), len(reply.token_ids)
    (first_s, first_tokens), (last_s, _) = arrivals[0], arrivals[-1]
    cached = f" ({reply.cached_tokens} cached)" if reply.cached_tokens else ""
    rate = f" at {(answer - first_tokens) / (last_s - first_s):.1f} tokens/s" if answer > first_tokens else ""
    stats = llm.stats()
    drafted, accepted = (stats[key] - stats_before[key] for key in ("draft_tokens", "accepted_tokens"))
    drafts = f" Drafts: {accepted} of {drafted} accepted." if drafted else ""
    console.note(f"Prompt: {prompt} tokens{cached} in {first_s:.2f} s. Answer: {answer} tokens{rate}.{drafts}")
    if reply.finish_reason == "length":
        context_is_full = prompt + answer >= llm.info["max_model_len"]
        console.note(f"The answer was cut short by {'--max-model-len' if context_is_full else '--max-tokens'}.")


def _read_turn() -> str:
    try:
        text = _read_line(">>> ")
        if not text.startswith('"""'):
            return text
        text = text.removeprefix('"""')
        while not text.endswith('"""'):
            text += "\n" + _read_line("... ")
        return text.removesuffix('"""').strip("\n")
    except KeyboardInterrupt:
        console.note("\n/exit or Ctrl-D leaves.")
        return ""
    except EOFError:
        if is_terminal(sys.stdin):
            console.note("")
        return "/exit"


def _read_line(marker: str) -> str:
    if not stdin.is_open():
        raise EOFError
    if sys.stdin.isatty() and is_terminal(sys.stdout):
        with contextlib.suppress(ImportError):
            import readline  # noqa: F401 (gives input() editing and history)
        return input(marker)
    if sys.stdin.isatty():
        console.note(marker, end="")
    if line := sys.stdin.buffer.readline():
        return stdin.decode(line).rstrip("\n")
    raise EOFError
