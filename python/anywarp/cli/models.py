"""`anywarp pull` and `anywarp list`."""

import dataclasses
import json
from typing import Annotated

from typer import Option

from .._engine import check_model, model_options
from ..hub import resolve, resolve_adapter
from ..text.tokenizer import Tokenizer
from . import console
from .flags import Hub, HubFlag, JsonFlag, ModelArgument, OverridesFlag


def pull(
    model: ModelArgument,
    *,
    hub: HubFlag = Hub.huggingface,
    lora: Annotated[str | None, Option(metavar="NAME", help="An adapter to download too.")] = None,
    hf_overrides: OverridesFlag = None,
) -> None:
    """Download or update a model, check its files, and print where it is."""
    options = {"hf_overrides": hf_overrides}
    model_options(hf_overrides=hf_overrides)  # so that a wrong one is refused before any download
    if lora is not None:
        console.note(f"The adapter is in {resolve_adapter(lora, hub.value)}")
    path = resolve(model, hub.value, check=Tokenizer.find, options=options)
    found = check_model(path, options=options)
    Tokenizer.find(found.home)
    console.note(f"{model} is ready: {found.architecture}, with a context of up to {found.max_positions} tokens.")
    print(path)


def list_models(*, as_json: JsonFlag = False) -> None:
    """List the models in both hubs' caches on this machine."""
    from ..hub.cached import cached_models

    entries = cached_models()
    if as_json:
        print(json.dumps({"models": [dataclasses.asdict(entry) for entry in entries]}, default=str))
    elif not entries:
        console.note("No model has been downloaded. `anywarp pull org/name` gets one.")
    else:
        rows = [("Name", "Hub", "Family", "Size", "State")]
        rows += [(e.name, e.hub, e.architecture or "", console.size(e.bytes), e.state) for e in entries]
        names, hubs, families, sizes, _ = (max(map(len, column)) for column in zip(*rows, strict=True))
        for name, hub, family, size, state in rows:
            print(f"{name:{names}}  {hub:{hubs}}  {family:{families}}  {size:>{sizes}}  {state}")
