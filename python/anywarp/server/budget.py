"""The CPU time and memory that a job may take in its worker. The kernel ends a worker that passes them."""

import mmap
import os
import resource
import signal
from dataclasses import dataclass
from pathlib import Path

from ..images.limits import CHAT_TILE_BYTES
from . import limits
from .errors import ApiError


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
    memory: int | None  # None leaves the limit that is in force
    refusal: str  # what the client is told if the job passes either, or overflows the stack

    def start_clock(self) -> float:
        """Returns the seconds that the previous clock had left. Nothing handles SIGPROF, so it stops native code."""
        return signal.setitimer(signal.ITIMER_PROF, self.seconds)[0]

    def enforce(self, size: int) -> float:
        """Starts the clock, and counts memory from an address space of `size` bytes."""
        if self.memory is not None:
            most, wanted = resource.getrlimit(resource.RLIMIT_AS)[1], size + self.memory
            allowed = wanted if most == resource.RLIM_INFINITY else min(wanted, most)
            resource.setrlimit(resource.RLIMIT_AS, (allowed, most))
        return self.start_clock()


def _budget(work: str, seconds: float, memory: int | None, remedy: str) -> Budget:
    size = "too much memory" if memory is None else f"{memory >> 20} MiB"
    refusal = f"{work} takes more than the limit of {seconds:.1f} s of CPU time, or {size}, or nests too deeply."
    return Budget(seconds, memory, f"{refusal} {remedy}")


def for_preparing(body_bytes: int, sees: bool = False) -> Budget:
    """Its clock stops during the steps below, so a padded body buys them no time."""
    seconds = limits.STEP_SECONDS + limits.PREPARE_SECONDS_PER_MIB * body_bytes / 2**20
    memory = limits.PREPARE_BYTES + limits.PREPARE_BYTES_PER_BYTE * body_bytes
    memory += 4 * CHAT_TILE_BYTES * sees  # sending the tiles to the server copies them
    return _budget("Preparing the request", seconds, memory, "Send less.")


def for_template(messages: int, tools: int) -> Budget:
    seconds = max(limits.STEP_SECONDS, limits.SECONDS_PER_MESSAGE * messages, limits.SECONDS_PER_TOOL * tools)
    return _budget("Rendering the chat", seconds, None, "Send fewer messages or simpler tools.")


def _for_grammar(seconds: float) -> Budget:
    work = "Following the schema, pattern or choices"
    return _budget(work, seconds, limits.GRAMMAR_MEMORY, "Use fewer choices, repeats or references.")


def for_compiling(tools: int) -> Budget:
    return _for_grammar(max(limits.STEP_SECONDS, limits.GRAMMAR_SECONDS_PER_TOOL * tools))


def check_grammar_size(size: int) -> None:
    """`size` may be that of only a part, so that the rest need not be written first."""
    if size > limits.GRAMMAR_BYTES:
        message = f"The schemas, pattern or choices are larger than the limit of {limits.GRAMMAR_BYTES >> 20} MiB."
        raise ApiError(400, f"{message} Send smaller ones.", code="request_too_complex")


MASK = _for_grammar(limits.STEP_SECONDS)
IMAGES = _budget("Reading the images", limits.IMAGES_SECONDS, limits.IMAGES_MEMORY, "Send fewer or smaller ones.")
SCHEMAS = _budget("Reading the schemas", limits.STEP_SECONDS, None, "Use fewer properties or references.")
MARKDOWN = _budget("Rendering the Markdown", limits.MARKDOWN_SECONDS, None, "Send it in parts, or show it plain.")
