"""The CPU time and memory that a job may take in its worker. The kernel ends a worker that passes them."""

import mmap
import os
import resource
import signal
from dataclasses import dataclass
from pathlib import Path

from . import limits


def memory_of(process: int | str = "self") -> tuple[int, int]:
    """Bytes of its address space, and of its resident memory without files."""
    size, resident, files = map(int, Path(f"/proc/{process}/statm").read_bytes().split()[:3])
    return size * mmap.PAGESIZE, (resident - files) * mmap.PAGESIZE


def cpu_seconds_of(process: int) -> float:
    user, system = Path(f"/proc/{process}/stat").read_bytes().rpartition(b")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


@dataclass(frozen=True)
class Budget:
    seconds: float
    memory: int
    refusal: str  # what the client is told if the job passes either, or overflows the stack

    def start_clock(self) -> float:
        """Returns the seconds that the previous clock had left. Nothing handles SIGPROF, so it stops native code."""
        return signal.setitimer(signal.ITIMER_PROF, self.seconds)[0]

    def enforce(self, size: int) -> float:
        """Starts the clock, and counts memory from an address space of `size` bytes."""
        most = resource.getrlimit(resource.RLIMIT_AS)[1]
        wanted = size + self.memory
        resource.setrlimit(resource.RLIMIT_AS, (wanted if most == resource.RLIM_INFINITY else min(wanted, most), most))
        return self.start_clock()


def for_preparing(body_bytes: int) -> Budget:
    seconds = limits.PREPARE_SECONDS + limits.PREPARE_SECONDS_PER_MIB * body_bytes / 2**20
    memory = limits.PREPARE_BYTES + limits.PREPARE_BYTES_PER_BYTE * body_bytes
    refusal = (
        f"Preparing the request takes more than the limit of {seconds:.1f} s of CPU time or {memory >> 20} MiB, or it "
        "nests too deeply. Send fewer messages or simpler tools."
    )
    return Budget(seconds, memory, refusal)


GRAMMAR = Budget(
    limits.GRAMMAR_SECONDS,
    limits.GRAMMAR_MEMORY,
    f"Following the schema, pattern or choices takes more than the limit of {limits.GRAMMAR_SECONDS:g} s of CPU time "
    f"or {limits.GRAMMAR_MEMORY >> 20} MiB, or they nest too deeply. Use fewer choices, repeats or references.",
)
