"""What NumPy does on the host for every device: files, text and windows."""

import functools
from collections.abc import Callable
from typing import Any

import numpy

from .core import Array
from .creation import asarray
from .host import on_host_copies


def _reading(function: Any) -> Callable[..., Any]:
    @functools.wraps(function, assigned=("__name__",), updated=())
    def read(*arguments: Any, **keywords: Any) -> Array:
        """NumPy's function, whose result goes to the current device."""
        return asarray(function(*arguments, **keywords))

    return read


def _writing(function: Any) -> Callable[..., Any]:
    @functools.wraps(function, assigned=("__name__",), updated=())
    def write(*arguments: Any, **keywords: Any) -> Any:
        """NumPy's function, with host copies of the arrays."""
        return on_host_copies(function, *arguments, **keywords)[0]

    return write


frombuffer, fromfile, fromiter = map(_reading, (numpy.frombuffer, numpy.fromfile, numpy.fromiter))
fromstring, loadtxt, genfromtxt = map(_reading, (numpy.fromstring, numpy.loadtxt, numpy.genfromtxt))
bartlett, blackman, hamming = map(_reading, (numpy.bartlett, numpy.blackman, numpy.hamming))
hanning, kaiser = map(_reading, (numpy.hanning, numpy.kaiser))
save, savez, savez_compressed = map(_writing, (numpy.save, numpy.savez, numpy.savez_compressed))
savetxt, array2string = map(_writing, (numpy.savetxt, numpy.array2string))
array_repr, array_str = map(_writing, (numpy.array_repr, numpy.array_str))


class NpzFile(dict[str, Array]):
    """The arrays of an archive, by their names."""

    @property
    def files(self) -> list[str]:
        return [*self]

    def close(self) -> None:
        self.clear()

    def __enter__(self) -> "NpzFile":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def load(file: Any, mmap_mode: Any = None, allow_pickle: bool = False) -> Any:
    """An .npy file as an array on the current device, or all those of an .npz file."""
    found = numpy.load(file, mmap_mode, bool(allow_pickle))
    if not isinstance(found, numpy.lib.npyio.NpzFile):
        return asarray(found) if isinstance(found, numpy.ndarray) else found
    with found:
        return NpzFile({name: asarray(found[name]) for name in found.files})
