"""The command line. Results go to stdout, and everything else to stderr."""

import io
import os
import sys
from typing import Annotated

import typer

from .. import system
from ..errors import Error
from . import console
from .bench import bench
from .compile import compile
from .devices import devices
from .doctor import doctor
from .flags import with_flag_groups
from .models import list_models, pull
from .perplexity import perplexity
from .plan import plan
from .quantize import quantize
from .serve import serve
from .talk import chat, run
from .tune import tune
from .vllm_line import EngineCommand

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (run, chat, serve, bench, quantize, perplexity, devices, doctor, compile, plan, tune):
    app.command(cls=EngineCommand if command in (run, chat, serve, bench, perplexity, plan, tune) else None)(
        with_flag_groups(command)
    )
app.command()(pull)
app.command("list")(list_models)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"anywarp {system.version()}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Run language models on the CPU and on any CUDA-like GPU."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # The C locale names ASCII only for lack of a choice. A terminal may be unable to show every character.
        unchosen = sys.stdout.encoding in ("ascii", "ANSI_X3.4-1968") and "PYTHONIOENCODING" not in os.environ
        sys.stdout.reconfigure(encoding="utf-8" if unchosen else None, errors="replace")
    console.start()
    try:
        app(prog_name="anywarp")
    except (Error, OSError) as error:
        console.error(error)
        sys.exit(1)
