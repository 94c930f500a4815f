import functools

import pytest

from support.vision_models import VISION_MODELS


@pytest.fixture(scope="session")
def vision_model(tmp_path_factory):
    """Gives the folder of a model that sees by its name. Tests share it, so they must not change it."""
    return functools.cache(lambda name: VISION_MODELS[name].write(tmp_path_factory.mktemp(name)))
