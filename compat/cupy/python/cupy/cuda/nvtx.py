"""Marks for NVIDIA's profilers. No profiler gets them: they are accepted so that annotated programs run."""

from .. import _missing

available = False
__getattr__ = _missing.refusing(__name__)


def _ignore(*_: object, **__: object) -> None:
    pass


Mark = MarkC = RangePush = RangePushC = RangePop = _ignore
