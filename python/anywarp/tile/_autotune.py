"""Chooses a kernel's settings by timing them."""

import functools
import inspect
import logging
import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..arrays.devices import Device
from ..errors import InvalidArgumentError
from ..kernels.loading import target_of
from ._jit import Jitted, key_of
from ._kernel import Kernel
from ._tensors import as_array, device_for
from ._tuning_cache import Choice, digest, find, store
from .profiler import TensorSupplyType

_logger = logging.getLogger("anywarp")
Configs = Iterable[Mapping[str, Any]]
# TileLang's, about how its search spends its time.
_HINTS = ("timeout", "cache_input_tensors", "do_not_specialize", "early_stop", "early_stop_factor")


@dataclass
class Trial:
    """How each config is checked and timed."""

    warmup: float = 25
    rep: float = 100
    ref_prog: Callable[..., Any] | None = None
    supply_type: TensorSupplyType = TensorSupplyType.Auto
    supply_prog: Callable[..., Sequence[Any]] | None = None  # takes the kernel's input parameters, and gives tensors
    rtol: float = 1e-2
    atol: float = 1e-2
    max_mismatched_ratio: float = 0
    skip_check: bool = False
    manual_check_prog: Callable[[list[Any], list[Any]], object] | None = None  # takes the outputs of both
    cache: bool = True  # whether the choice is kept on disk, and taken from there

    def uses_cache(self) -> bool:
        return self.cache

    def inputs(self, kernel: Kernel) -> Sequence[Any]:
        if self.supply_prog:
            return self.supply_prog([one for place, one in enumerate(kernel.params) if place not in kernel.out_idx])
        return kernel.get_profiler(self.supply_type).inputs()

    def check(self, kernel: Kernel, inputs: Sequence[Any]) -> None:
        if self.ref_prog is None or self.skip_check:
            return
        if self.manual_check_prog:
            self.manual_check_prog(*kernel.get_profiler().outputs(self.ref_prog, inputs))
        else:
            kernel.get_profiler().assert_allclose(
                self.ref_prog, inputs, self.atol, self.rtol, self.max_mismatched_ratio
            )


def _copied(tensor: Any) -> Any:
    """In its own library, since a reference gets it too."""
    if not hasattr(tensor, "__dlpack__"):
        return tensor
    return tensor.detach().clone() if hasattr(tensor, "clone") else tensor.copy()


class Tuned:
    """Called as the function under it, without the settings. It tunes once for each device and other arguments."""

    def __init__(self, jitted: Jitted, configs: Configs | Callable[..., Configs], trial: Trial) -> None:
        if not isinstance(jitted, Jitted):
            raise TypeError("Put @autotune above @jit.")
        functools.update_wrapper(self, jitted, updated=())
        self.jit_impl, self._trial = jitted, trial
        self._configs = configs if callable(configs) else _listed(configs)
        self._chosen: dict[Hashable, Kernel] = {}

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        kernel = self.compile(*arguments, **keywords)
        return kernel if self.jit_impl.template is None else kernel(*self.jit_impl.passed(kernel, arguments, keywords))

    def compile(self, *arguments: Any, **keywords: Any) -> Kernel:
        """The fastest kernel, whose `config` and `latency` tell what was found. Settings that are given stay."""
        jitted = self.jit_impl
        named = dict(zip(jitted.signature.parameters, arguments, strict=False)) | keywords
        given = {name: value for name, value in named.items() if hasattr(value, "__dlpack__")}
        arrays = {name: as_array(value) for name, value in given.items()}
        device = device_for(given, arrays, None)
        passed = jitted.template.passed if jitted.template else []
        settings = {name: value for name, value in named.items() if name not in passed}
        key = key_of([device, settings, {name: (array.shape, array.dtype) for name, array in arrays.items()}])
        if key not in self._chosen:
            configs = self._configs
            if callable(configs):
                configs = _listed(
                    configs(*arguments, **keywords) if inspect.signature(configs).parameters else configs()
                )
            with device:
                self._chosen[key] = self._choose(self._candidates(configs, named), named, device, key)
        return self._chosen[key]

    def _candidates(self, configs: list[dict[str, Any]], named: dict[str, Any]) -> list[dict[str, Any]]:
        """With the call's own settings, and without the options for TileLang's compiler."""
        own = [
            {name: named.get(name, value) for name, value in one.items() if name != "pass_configs"} for one in configs
        ]
        return list({key_of(config): config for config in own}.values())

    def _choose(self, configs: list[dict[str, Any]], named: dict[str, Any], device: Device, call: Hashable) -> Kernel:
        if len(configs) == 1 and configs[0] and configs[0].keys() <= named.keys():  # the call leaves nothing to choose
            return self._compiled(configs[0], named)
        about = [self.jit_impl.source.lines, configs, call, target_of(device), self._trial]
        key = re.sub(r" at 0x\w+", "", repr(about))
        named = {name: _copied(value) for name, value in named.items()}  # since the trials may change them
        if self._trial.uses_cache() and (kernel := self._recalled(key, configs, named, device)):
            return kernel
        kernel = self._tune(configs, named)
        if self._trial.uses_cache() and kernel.latency:
            choice = configs.index(kernel.config), _fingerprint(kernel, device), kernel.latency, kernel.ref_latency
            store(key, Choice(*choice))
        return kernel

    def _compiled(self, config: dict[str, Any], named: dict[str, Any]) -> Kernel:
        kernel = self.jit_impl.compile(**config | named)
        kernel.config = config
        return kernel

    def _inputs(self, kernel: Kernel, named: dict[str, Any]) -> Sequence[Any]:
        has_tensors = self.jit_impl.template and any(hasattr(value, "__dlpack__") for value in named.values())
        return self.jit_impl.passed(kernel, (), named) if has_tensors else self._trial.inputs(kernel)

    def _recalled(
        self, key: str, configs: list[dict[str, Any]], named: dict[str, Any], device: Device
    ) -> Kernel | None:
        """The key cannot tell all that a function depends on, so the kernel must still be the same, and agree."""
        choice = find(key)
        if choice is None or not 0 <= choice.config < len(configs):
            return None
        try:
            kernel = self._compiled(configs[choice.config], named)
            if _fingerprint(kernel, device) != choice.source:
                return None
            if self._trial.ref_prog:
                self._trial.check(kernel, self._inputs(kernel, named))
        except (InvalidArgumentError, AssertionError):
            return None
        kernel.latency, kernel.ref_latency = choice.latency, choice.ref_latency
        return kernel

    def _tune(self, configs: list[dict[str, Any]], named: dict[str, Any]) -> Kernel:
        trial, timed, failures = self._trial, [], []
        for config in configs:
            try:
                kernel = self._compiled(config, named)
                inputs = self._inputs(kernel, named)
                trial.check(kernel, inputs)
                kernel.latency = kernel.get_profiler().do_bench(None, trial.warmup, trial.rep, input_tensors=inputs)
            except (InvalidArgumentError, AssertionError) as error:
                _logger.info("%s is left out: %s", config, error)
                failures.append(f"{config}: {error}")
                continue
            timed.append(kernel)
        if not timed:
            raise InvalidArgumentError(f"None of the {len(failures)} configs works here. The first, {failures[0]}")
        best = min(timed, key=lambda kernel: kernel.latency or 0)
        if trial.ref_prog:
            inputs = self._inputs(best, named)
            best.ref_latency = best.get_profiler().do_bench(
                trial.ref_prog, trial.warmup, trial.rep, input_tensors=inputs
            )
        return best


def _listed(configs: Configs) -> list[dict[str, Any]]:
    if not (listed := [dict(config) for config in configs]):
        raise InvalidArgumentError("There are no configs to choose from. Give a list of dicts of settings.")
    return listed


def _fingerprint(kernel: Kernel, device: Device) -> str:
    return digest("".join(written.source.text for written in kernel.sources(device)))


def autotune(
    configs: Configs | Callable[..., Configs],
    warmup: float = 25,
    rep: float = 100,
    ref_prog: Callable[..., Any] | None = None,
    **options: Any,
) -> Callable[[Jitted], Tuned]:
    """Times each dict of settings. Those that do not fit the card, or disagree with `ref_prog`, are left out.

    The options are the other fields of Trial.
    """
    trial = Trial(warmup, rep, ref_prog, **{name: value for name, value in options.items() if name not in _HINTS})
    return lambda jitted: Tuned(jitted, configs, trial)
