"""What `get_fft_plan` returns. anywarp plans each transform by itself, so any plan suits any array."""

import contextlib

from .. import _missing

__getattr__ = _missing.refusing(__name__)


class _Plan(contextlib.AbstractContextManager["_Plan"]):
    def __exit__(self, *_: object) -> None:
        pass


class Plan1d(_Plan):
    pass


class PlanNd(_Plan):
    pass
