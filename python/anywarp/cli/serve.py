"""`anywarp serve`."""

import contextlib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

from .._engine import Model, model_options
from ..errors import BadModelError
from ..text.tokenizer import Tokenizer
from . import console
from .flags import EngineFlags, ModelArgument, RandomWeightsFlag, TemplateFlags, count_option
from .server_log import server_log

_SEQUENCES = 64


def _keys(given: list[str] | None) -> list[str]:
    """The variable is read here, because Typer would take a blank one for no key, and leave the server open."""
    variable = os.environ.get("ANYWARP_API_KEY")
    keys = [key.strip() for key in given or ([variable] if variable else [])]
    if not all(re.fullmatch("[!-~]+", key) for key in keys):
        raise BadParameter("an API key must be ASCII letters, digits and punctuation, and not empty.")
    return keys


def _origins(given: list[str]) -> list[str]:
    """Each may be a list with commas, or a JSON list as in vLLM."""
    lists = (re.sub(r"^\s*\[(.*)\]\s*$", r"\1", each, flags=re.DOTALL) for each in given if each.strip() != "[]")
    origins = [origin.strip().strip('"').rstrip("/").lower() for each in lists for origin in each.split(",")]
    for origin in origins:
        if not re.fullmatch(r"\*|[a-z][a-z0-9+.-]*://[^/\s]+", origin):
            raise BadParameter(f"--allowed-origins has {origin!r}. Give a site as https://example.org, or * for any.")
    return origins


def _check_template(tokenizer: Tokenizer) -> None:
    """A model without a sound one still completes text."""
    try:
        _ = tokenizer.chat_style
    except BadModelError as error:
        console.note(f"Chats will be refused. {error}")


def _describe_generation(info: Mapping[str, Any], engine: EngineFlags) -> None:
    console.note(
        f"Cache: {console.size(info['cache_bytes'])} for {info['cache_tokens']} tokens, "
        f"shared by up to {info['max_num_seqs']} requests at once"
    )
    defaults = info["sampling"]
    usual = {} if "temperature" in defaults else {"temperature": 1.0}
    console.describe_sampling(defaults, usual, engine.overridden_sampling())


def _describe_embeddings(pooling: Mapping[str, Any]) -> None:
    facts = f"{pooling['width']} values, {pooling['mode']} pooling, {'not ' * (not pooling['normalize'])}normalised"
    console.note(f"Embeddings: {facts}; prompts: {', '.join(pooling['prompts']) or 'none'}")


def serve(
    model: ModelArgument,
    *,
    host: Annotated[str, Option(help="The address to listen on; 0.0.0.0 is all of them.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any that is free.")] = 8000,
    api_key: Annotated[
        list[str] | None,
        Option(metavar="KEY", help="A bearer token for clients. May be repeated. Default: $ANYWARP_API_KEY."),
    ] = None,
    served_model_name: Annotated[
        list[str] | None, Option(metavar="NAME", help="What clients call the model. May be repeated. Default: MODEL.")
    ] = None,
    allowed_origins: Annotated[
        list[str] | None, Option(metavar="SITE", help="A site whose pages may call the server. May be repeated.")
    ] = None,
    max_queue: Annotated[int, count_option(least=0, help="Requests that may wait beyond --max-num-seqs.")] = 1024,
    shutdown_timeout: Annotated[int, count_option(least=1, help="Seconds that SIGTERM gives requests to end.")] = 300,
    disable_access_log: Annotated[
        bool, Option("--disable-access-log", "--disable-uvicorn-access-log", help="Log no line for each request.")
    ] = False,
    disable_log_stats: Annotated[bool, Option("--disable-log-stats", help="Log no lines on throughput.")] = False,
    tiktoken_file: Annotated[
        Path | None, Option(metavar="FILE", help="Decodes the ids of OpenAI's tokenizer that /v1/embeddings is sent.")
    ] = None,
    random_weights: RandomWeightsFlag = False,
    template: TemplateFlags,
    engine: EngineFlags,
) -> None:
    """Serve OpenAI's and Anthropic's APIs, and a chat page."""
    from ..server import log, run
    from ..server.access import Access
    from ..server.foreign_tokens import read_tiktoken_file
    from ..server.forker import Forker
    from ..server.service import Service

    keys, origins = _keys(api_key), _origins(allowed_origins or [])
    if tiktoken_file:
        read_tiktoken_file(tiktoken_file)  # so that a faulty one fails now
    options = model_options(
        **engine.keywords(max_num_seqs=min(_SEQUENCES, engine.max_num_batched_tokens or _SEQUENCES))
    )
    options.random_weights = random_weights
    engine.follow_unless_first(model, options)
    with run.reserve_port(host, port) as listener, contextlib.closing(Forker()) as forker:
        path = engine.resolve(model, config_only=random_weights, check=Tokenizer.find)
        inspected = engine.check(path, config_only=random_weights)
        home, generates = inspected.home, inspected.task == "generate"
        if (
            not generates
            and engine.max_num_seqs is None
            and engine.tensor_parallel_size * engine.pipeline_parallel_size == 1
        ):
            options.max_num_seqs = 0  # the engine's own choice is higher
        forker.load_tokenizer(home, template.options)
        tokenizer = Tokenizer.find(home, template.options)
        if tokenizer and generates:
            _check_template(tokenizer)
        with console.progress_bar("Loading") as progress:
            loaded = Model(path, options, progress)
        with contextlib.closing(loaded):
            console.describe(loaded.info)
            info = loaded.info
            if generates:
                _describe_generation(info, engine)
            elif info["task"] == "embed":
                _describe_embeddings(info["pooling"])
            access = Access(keys, origins, run.is_loopback(listener))
            if not access.loopback_only and not keys:
                console.note("Anyone who can reach this machine can use the model. --api-key would prevent that.")
            service = Service(loaded, tokenizer, served_model_name or [model], max_queue, forker)
            service.tiktoken_file = tiktoken_file and tiktoken_file.absolute()
            url = run.url_of(listener)
            offer = f"with a chat page at {url}/" if generates else f"to {info['task']} texts"
            announcement = f"Serving {service.names[0]} at {url}/v1, {offer}"
            log.REQUESTS.setLevel("WARNING" if disable_access_log else "INFO")
            log.THROUGHPUT.setLevel("WARNING" if disable_log_stats else "INFO")
            with server_log():
                run.run(service, access, listener, shutdown_timeout, lambda: console.note(announcement))
