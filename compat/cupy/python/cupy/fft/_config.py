"""The settings of cuFFT's plans. anywarp plans each transform by itself, so they change nothing."""

import warnings

from .. import _missing


class _PlanCache:
    """It is always empty: a plan here is a kernel and small tables, with no work area to give back."""

    def clear(self) -> None:
        pass

    def set_size(self, size: int) -> None:
        pass

    set_memsize = set_size

    def get_curr_size(self) -> int:
        return 0

    get_curr_memsize = get_curr_size


class _Config:
    use_multi_gpus = False
    _nd_planning = True

    @property
    def enable_nd_planning(self) -> bool:
        warnings.warn("enable_nd_planning is deprecated.", DeprecationWarning, stacklevel=2)
        return self._nd_planning

    @enable_nd_planning.setter
    def enable_nd_planning(self, enabled: bool) -> None:
        warnings.warn("enable_nd_planning is deprecated.", DeprecationWarning, stacklevel=2)
        self._nd_planning = enabled

    def __getattr__(self, name: str) -> object:
        return _missing.refusing("cupy.fft.config")(name)

    def get_plan_cache(self) -> _PlanCache:
        return _PlanCache()

    def clear_plan_cache(self) -> None:
        pass


config = _Config()
