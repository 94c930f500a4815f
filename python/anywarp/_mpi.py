"""Ranks that mpiexec or srun started. mpi4py supplies the library and its handles; the calls of a step are C++'s."""

import atexit
import contextlib
import ctypes
import functools
import os
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from . import _capi
from .errors import InvalidArgumentError, UnsupportedError

# MPICH and its kin, Open MPI, and a step of Slurm's (a batch script alone has no such variable).
_SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")


class Job:
    """It holds one model. A process that ends before that was closed in good order takes the others with it."""

    def __init__(self, processes: int) -> None:
        try:
            from mpi4py import MPI
        except (ImportError, RuntimeError) as error:
            raise UnsupportedError(
                f"{processes} processes were launched, but MPI cannot be loaded: {error}. Install 'anywarp[mpi]', "
                "or on one machine leave the launcher out: the flags are enough."
            ) from None
        self._mpi = MPI
        self._joined = False
        self._close: Callable[[], bool] = lambda: False
        self.rank = MPI.COMM_WORLD.rank
        if MPI.COMM_WORLD.size != processes:
            raise UnsupportedError(
                f"{processes} processes were launched, but MPI sees {MPI.COMM_WORLD.size}. Use the mpiexec of the "
                f"library that mpi4py loads ({MPI.get_vendor()[0]}), or give srun --mpi=pmix or --mpi=pmi2."
            )
        if MPI.Query_thread() < MPI.THREAD_SERIALIZED:
            raise UnsupportedError("MPI was started for one thread only. Leave mpi4py.rc.thread_level at its default.")
        atexit.register(self._leave)

    def lead(self, options: _capi.ModelOptions, close: Callable[[], bool]) -> None:
        """Prepares rank 0's options. `close` closes its model, and says whether all went well."""
        self._join(options)
        self._close = close

    def follow(self, path: Path, options: _capi.ModelOptions) -> NoReturn:
        self._join(options)
        # A launcher hands these to every process, and rank 0 still needs the others to finish its requests.
        with contextlib.suppress(ValueError):
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, signal.SIG_IGN)
        _capi.connect_log()
        _capi.library().aw_model_follow(os.fsencode(path), options)
        self._close = lambda: True
        sys.exit(0)

    def _join(self, options: _capi.ModelOptions) -> None:
        if self._joined:
            raise InvalidArgumentError("An MPI job holds one model. Start another job for the second.")
        self._joined = True
        mpi = self._mpi
        handles = _capi.Mpi(
            library=os.fsencode(mpi.__file__ or ""),
            communicator=mpi.COMM_WORLD.Dup().handle,  # waits, without limit, for ranks that are still downloading
            byte_type=mpi.BYTE.handle,
            float_type=mpi.FLOAT.handle,
            sum=mpi.SUM.handle,
        )
        options.mpi = ctypes.pointer(handles)

    def _leave(self) -> None:
        if not self._close():
            sys.stdout.flush()
            sys.stderr.flush()
            time.sleep(0.5)  # for the launcher to pass the message on before it ends
            self._mpi.COMM_WORLD.Abort(1)


@functools.cache
def _job_of(processes: int) -> Job:
    return Job(processes)


def find_job(options: _capi.ModelOptions) -> Job | None:
    """None if the ranks are to be threads of this process. A model of one rank ignores any launcher."""
    launched = next((os.environ[name] for name in _SIZE_VARIABLES if name in os.environ), "")
    ranks = max(options.tensor_parallel_size, 1) * max(options.pipeline_parallel_size, 1)
    if max(ranks, options.data_parallel_size) <= 1 or not launched.isdigit() or int(launched) <= 1:
        return None
    if options.data_parallel_size > 1:
        raise InvalidArgumentError(
            f"{launched} processes were launched, but the replicas of --data-parallel-size are in one. Leave the "
            "launcher out, or start a job for each replica."
        )
    if int(launched) != ranks:
        stages = " times --pipeline-parallel-size" if options.pipeline_parallel_size > 1 else ""
        raise InvalidArgumentError(
            f"{launched} processes were launched, but --tensor-parallel-size{stages} is {ranks}. "
            "Start one process for each rank."
        )
    return _job_of(int(launched))
