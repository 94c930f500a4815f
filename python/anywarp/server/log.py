"""What the operator sees: a line for each request, and now and then one on all. Neither has a request's text."""

import logging
import re
import secrets
import time
from collections.abc import Sequence

from . import limits
from .answer import Answer
from .errors import ApiError
from .service import Service
from .writer import Usage

REQUESTS = logging.getLogger("anywarp.requests")
THROUGHPUT = logging.getLogger("anywarp.throughput")

_CLIENT_LEFT = 499  # nginx's status for a request that got none


class Record:
    """What is known of one request."""

    def __init__(self, service: Service, given_id: str) -> None:
        """A proxy's id is kept, so that its log and ours can be joined."""
        self.id = given_id if re.fullmatch(r"[A-Za-z0-9_.:-]{1,64}", given_id) else f"req_{secrets.token_hex(12)}"
        self.caller = ""  # as Access.check gives it
        self.status = _CLIENT_LEFT
        self.answers: Sequence[Answer] = []
        self.pooled: dict[str, int] = {}  # the counts of a request to embed or rerank
        self._service = service
        self._failure = ""
        self._arrived_at = time.monotonic()

    def note_failure(self, error: ApiError) -> None:
        """Not its message, which may quote the request."""
        self._failure = error.code or str(error.status)
        self._service.metrics.errors.labels(error.status).inc()

    def log(self, method: str, route: str, client: str) -> None:
        facts: dict[str, object] = {"id": self.id, "client": client, **self.pooled}
        if self.answers:
            usage = Usage.of(self.answers)
            facts |= {"prompt": usage.prompt, "cached": usage.cached, "output": usage.output}
            ends = (answer.finish_reason or ("error" if self._failure else "abort") for answer in self.answers)
            facts["finish"] = ",".join(sorted(set(ends)))
            if firsts := [answer.first_token_at for answer in self.answers if answer.tokens]:
                facts["first_token"] = f"{min(firsts) - self._arrived_at:.3f}s"
        facts["total"] = f"{time.monotonic() - self._arrived_at:.3f}s"
        if self._failure:
            facts["error"] = self._failure
        REQUESTS.info("%s %s %d %s", method, route, self.status, " ".join(f"{k}={v}" for k, v in facts.items()))


class Throughput:
    """It is silent while the server is idle."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._since, self._totals = time.monotonic(), self._read_totals()

    def log_if_due(self) -> None:
        if (seconds := time.monotonic() - self._since) < limits.THROUGHPUT_SECONDS:
            return
        before, self._totals, self._since = self._totals, self._read_totals(), time.monotonic()
        prompt, cached, output, preempted = (now - then for now, then in zip(self._totals, before, strict=True))
        stats = self._service.model.stats()
        if prompt or output or stats["running"] or stats["waiting"]:
            THROUGHPUT.info(
                "prefill=%.1f/s output=%.1f/s running=%d waiting=%d preempted=%d cache_held=%.0f%% cache_hits=%s",
                (prompt - cached) / seconds,
                output / seconds,
                stats["running"],
                stats["waiting"],
                preempted,
                100 * stats["cache_usage"],
                f"{cached / prompt:.0%}" if prompt else "-",
            )

    def _read_totals(self) -> list[float]:
        totals = {s.name: s.value for metric in self._service.metrics.registry.collect() for s in metric.samples}
        names = ("prompt_tokens", "cached_tokens", "generation_tokens", "num_preemptions")
        return [totals[f"anywarp_{name}_total"] for name in names]
