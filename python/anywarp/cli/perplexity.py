"""`anywarp perplexity`."""

import contextlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from .._engine import Inspected, Model, model_options
from .._mpi import find_job
from ..errors import InvalidArgumentError
from ..text.corpus import read_tokens
from ..text.tokenizer import Tokenizer
from . import console
from .flags import EngineFlags, JsonFlag, ModelArgument, count_option

_CONTEXT = 512


def perplexity(
    model: ModelArgument,
    text: Annotated[str, Argument(metavar="TEXTFILE", help="A plain text file.")],
    *,
    against: Annotated[
        str | None, Option(metavar="MODEL", help="A reference to compare with. --quantize does not apply to it.")
    ] = None,
    max_tokens: Annotated[int | None, count_option(least=2, help="Use only the text's first tokens.")] = None,
    as_json: JsonFlag = False,
    engine: EngineFlags,
) -> None:
    """Measure how well a model predicts a text, in windows of 512 tokens or --max-model-len."""
    from ..quality import measure  # NumPy would slow the start of every command

    file = Path(os.path.expanduser(text))
    if not file.exists():
        raise InvalidArgumentError(f"There is no file {file}. Give a text file.")
    paths = [engine.resolve(model, check=lambda preview: read_tokens(file, Tokenizer(preview), 1))]
    if against is not None:
        paths.append(engine.resolve(against, check=Tokenizer.find))
    found = [engine.check(path) for path in paths]
    tokenizer = Tokenizer(found[0].home)
    if against is not None:
        _require_one_vocabulary(tokenizer, found[0], found[1])
    ids = read_tokens(file, tokenizer, max_tokens)
    start = [token for token in tokenizer.encode("")[:1] if token == tokenizer.bos_token_id]
    if len(start) + len(ids) < 2:
        raise InvalidArgumentError(f"{file} is too short: it leaves no token to predict. Give a longer text.")

    context = engine.max_model_len or min(_CONTEXT, *(each.max_positions for each in found))
    keywords = engine.keywords(max_model_len=context, max_num_seqs=1)
    if against is not None and find_job(model_options(**keywords)):
        raise InvalidArgumentError("An MPI job holds one model, and --against needs two. Leave the launcher out.")
    with contextlib.ExitStack() as stack:

        def load(path: Path, **changes: Any) -> Model:
            with console.progress_bar("Loading") as progress:
                loaded = Model(path, model_options(**keywords | changes), progress)
            stack.callback(loaded.close)
            console.describe(loaded.info)
            return loaded

        measured = load(paths[0])
        reference = None if against is None else load(paths[1], quantize=None, lora=None, kv_cache_dtype="auto")
        with console.progress_bar("Measuring") as progress:
            result = measure(measured, reference, ids, start, context, progress)
    print(json.dumps(result) if as_json else _summary(result), flush=True)


def _require_one_vocabulary(tokenizer: Tokenizer, model: Inspected, reference: Inspected) -> None:
    def refuse(difference: str) -> InvalidArgumentError:
        return InvalidArgumentError(
            f"{model.home} and {reference.home} have different vocabularies: {difference}. Compare two versions of "
            "one model, or leave out --against."
        )

    if model.vocab_size != reference.vocab_size:
        raise refuse(f"{model.vocab_size} and {reference.vocab_size} tokens")
    other = Tokenizer.find(reference.home) or tokenizer
    for token in range(model.vocab_size):
        ours, theirs = tokenizer.spelling(token), other.spelling(token)
        # llama.cpp's converter respells some added tokens, without changing what they stand for.
        if ours and theirs and ours != theirs and tokenizer.token_bytes(token) != other.token_bytes(token):
            raise refuse(f"token {token} is {ours!r} in one and {theirs!r} in the other")


def _summary(result: Mapping[str, Any]) -> str:
    lines = [f"perplexity      {result['perplexity']:10.4f}  ({result['tokens']} tokens, context {result['context']})"]
    if "kl_divergence" in result:
        lines += [
            f"  of reference  {result['reference_perplexity']:10.4f}",
            f"KL divergence   {result['kl_divergence']:10.6f}  nats a token",
            f"top-1 agreement {result['top1_agreement']:10.2%}",
        ]
    return "\n".join(lines)
