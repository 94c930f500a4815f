"""What /metrics reports."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from .._engine import Model

_SECONDS = [step * 10.0**power for power in range(-3, 3) for step in (1, 2.5, 5)]


class _EngineCollector(Collector):
    def __init__(self, model: Model) -> None:
        self._model = model

    def collect(self) -> Iterator[Metric]:
        stats = self._model.stats()
        yield GaugeMetricFamily("anywarp_num_requests_running", "Answers that hold a slot.", stats["running"])
        yield GaugeMetricFamily("anywarp_num_requests_waiting", "Answers that wait for one.", stats["waiting"])
        yield GaugeMetricFamily("anywarp_kv_cache_usage_ratio", "The share of the cache held.", stats["cache_usage"])
        yield CounterMetricFamily("anywarp_num_preemptions", "Times an answer gave up its pages.", stats["preemptions"])
        yield CounterMetricFamily("anywarp_steps", "Forward passes.", stats["steps"])
        yield CounterMetricFamily("anywarp_spec_decode_num_draft_tokens", "Drafts checked.", stats["draft_tokens"])
        yield CounterMetricFamily("anywarp_spec_decode_num_accepted_tokens", "Drafts kept.", stats["accepted_tokens"])


class Metrics:
    def __init__(self, model: Model) -> None:
        self.registry = registry = CollectorRegistry()
        registry.register(_EngineCollector(model))
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"anywarp_{name}", meaning, labels, registry=registry)

        def seconds(name: str, meaning: str) -> Histogram:
            return Histogram(f"anywarp_{name}_seconds", meaning, buckets=_SECONDS, registry=registry)

        self.answers = counter("answers", "Answers that have ended.", "finish_reason")
        self.errors = counter("errors", "Requests that got an error.", "status")
        self.prompt_tokens = counter("prompt_tokens", "Tokens of prompts, cached ones included.")
        self.cached_tokens = counter("cached_tokens", "Tokens of prompts that were found in the cache.")
        self.generation_tokens = counter("generation_tokens", "Tokens of answers.")
        self.first_token = seconds("time_to_first_token", "From a request's arrival to each answer's first token.")
        self.per_token = seconds("time_per_output_token", "Each answer's mean time between tokens.")
        self.latency = seconds("e2e_request_latency", "From a request's arrival to each answer's end.")
