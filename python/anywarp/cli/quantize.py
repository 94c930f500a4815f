"""`anywarp quantize`."""

import json
import os
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from .._engine import Inspected, check_model, model_metadata, model_options, write_gguf
from .._files import is_gguf
from ..errors import InvalidArgumentError
from ..hub import resolve
from ..text.to_gguf import require_writable, to_gguf
from ..text.tokenizer import Tokenizer
from . import console
from .flags import Hub, HubFlag, JsonFlag, Mix, ModelArgument, RandomWeightsFlag, ThreadsFlag


def quantize(
    model: ModelArgument,
    out: Annotated[str, Argument(metavar="OUT.gguf", help="The file to write. It must not exist.")],
    *,
    mix: Annotated[Mix, Option("--type", case_sensitive=False, help="The mix of weight types.")] = Mix.Q4_K_M,
    random_weights: RandomWeightsFlag = False,
    threads: ThreadsFlag = None,
    hub: HubFlag = Hub.huggingface,
    as_json: JsonFlag = False,
) -> None:
    """Write a model as a quantised GGUF file, with its tokenizer and chat template."""
    options = model_options("cpu", "auto", threads, quantize=mix.value)
    options.random_weights = random_weights
    target = Path(os.path.expanduser(out))
    # The library checks these too, but only after what may be a long download.
    if os.path.lexists(target):
        raise InvalidArgumentError(f"{target} exists already. Remove it, or choose another name.")
    if not target.parent.is_dir():
        raise InvalidArgumentError(f"There is no folder {target.parent}. Make it, or choose another.")
    if not os.access(target.parent, os.W_OK):
        raise InvalidArgumentError(f"You may not write to the folder {target.parent}. Choose another.")

    path = resolve(model, hub.value, config_only=random_weights, check=_check_tokenizer)
    metadata = {"general.name": os.fsencode(Path(os.path.abspath(model)).name).decode(errors="replace")}
    source = check_model(path, config_only=random_weights)
    metadata |= _tokenizer_keys(source)
    with console.progress_bar("Quantising") as progress:
        result = write_gguf(path, target, metadata, options, progress)
    if source.no_vision is None:
        console.note("The file has only the text model. For pictures, run it with the publisher's mmproj file.")
    if as_json:
        print(json.dumps(result), flush=True)
        return
    types = ", ".join(f"{count} in {name}" for name, count in result["tensors"].items())
    bits = 8 * result["bytes"] / result["parameters"]
    print(f"Wrote {target}: {console.size(result['bytes'])}, {bits:.2f} bits a weight. Tensors: {types}.", flush=True)


def _check_tokenizer(preview: Path) -> None:
    if not is_gguf(preview) and (tokenizer := Tokenizer.find(preview)):
        require_writable(tokenizer)


def _tokenizer_keys(model: Inspected) -> dict[str, Any]:
    if is_gguf(model.home):
        return {key: value for key, value in model_metadata(model.home).items() if key.startswith("tokenizer.")}
    if tokenizer := Tokenizer.find(model.home):
        return to_gguf(tokenizer, model.vocab_size)
    console.note(f"{model.home} has no tokenizer that anywarp reads, so the file will take token ids but no text.")
    return {}
