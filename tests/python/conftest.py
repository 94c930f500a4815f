import dataclasses
import functools
import os
import shutil

import pytest

import anywarp
from support import trained
from support.echo_model import write_echo_model
from support.family_models import FAMILY_MODELS
from support.mixture_models import MIXTURE_MODELS
from support.random_models import RANDOM_MODELS
from support.texts import TOY_VOCAB, write_tokenizer

os.environ.setdefault("ANYWARP_TUNE", "off")  # or a card would spend a minute on each model


@pytest.fixture
def cpu():
    """The current device of arrays during the test."""
    with anywarp.Device("cpu") as opened:
        yield opened


@pytest.fixture(scope="session")
def random_model(tmp_path_factory):
    """Gives the folder of a random model by its name. Tests share it, so they must not change it."""
    models = RANDOM_MODELS | MIXTURE_MODELS | FAMILY_MODELS
    return functools.cache(lambda name: models[name].write(tmp_path_factory.mktemp(name)))


@pytest.fixture(scope="session")
def toy_model(tmp_path_factory):
    """Random weights behind a byte-level tokenizer: its answers are full of broken characters."""
    extra = {"max_position_embeddings": 32768}
    model = dataclasses.replace(RANDOM_MODELS["llama"], vocab=TOY_VOCAB, extra=extra)
    return write_tokenizer(model.write(tmp_path_factory.mktemp("toy")))


@pytest.fixture
def toy_copy(toy_model, tmp_path):
    """One that a test may change, under an awkward name."""
    return shutil.copytree(toy_model, tmp_path / "模型 [red] é")


@pytest.fixture(scope="session")
def echo_model(tmp_path_factory):
    """Answers a chat with its last message."""
    return write_echo_model(tmp_path_factory.mktemp("echo"))


@pytest.fixture(scope="session")
def trained_model():
    return trained.download()
