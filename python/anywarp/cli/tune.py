"""`anywarp tune`."""

import contextlib
import logging
import os

from .._engine import Model, model_options
from ..errors import InvalidArgumentError
from . import console
from .flags import EngineFlags, ModelArgument, RandomWeightsFlag


def tune(model: ModelArgument, *, random_weights: RandomWeightsFlag = False, engine: EngineFlags) -> None:
    """Search for the fastest way to run each product of a model on this card. Later loads use what it finds."""
    options = model_options(**engine.keywords())
    options.random_weights = random_weights
    path = engine.resolve(model, config_only=random_weights)
    os.environ["ANYWARP_TUNE"] = "full"
    logging.getLogger("anywarp").setLevel(logging.INFO)  # a line for each product
    with console.progress_bar("Tuning") as progress, contextlib.closing(Model(path, options, progress)) as loaded:
        device = loaded.info["device"]
    if device == "cpu":
        raise InvalidArgumentError("The model loaded on the CPU, which needs no tuning. Name a card with --device.")
    console.note(f"{device} is tuned for this model.")
