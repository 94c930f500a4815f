import functools

import pytest

from support import trained
from support.random_models import RANDOM_MODELS


@pytest.fixture(scope="session")
def random_model(tmp_path_factory):
    """Gives the folder of one of RANDOM_MODELS by name. Tests share it, so they must not change it."""
    return functools.cache(lambda name: RANDOM_MODELS[name].write(tmp_path_factory.mktemp(name)))


@pytest.fixture(scope="session")
def trained_model():
    return trained.download()
