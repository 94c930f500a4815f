"""Writes the figures into Markdown: each table stands between <!-- figures: NAME --> and <!-- end -->."""

import re
from collections.abc import Callable, Iterable

import cases
from cases import DECODE, OUTPUT, PREFILL, Case, Figures, Result

PEER = "llama.cpp"
PEERS = ("vLLM", PEER)
PLACE = re.compile(r"(<!-- figures: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def number(value: float | None) -> str:
    if not value:
        return ""
    return f"{value:.1f}" if value < 100 else f"{round(value, -2) if value >= 10_000 else value:,.0f}"


def gigabytes(count: float) -> str:
    return f"{count / 1e9:.2f}"


def table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    titles = list(header)
    lines = [" | ".join(titles), *(" | ".join(row) for row in rows)]
    return f"| {lines[0]} |\n{'|---' * len(titles)}|\n" + "".join(f"| {line} |\n" for line in lines[1:])


class Tables:
    def __init__(self, figures: Figures) -> None:
        self.figures = figures

    def of(self, case: Case, program: str = "anywarp") -> Result:
        return dict(self.figures["gpu"][case.name].get(program, {}))

    def rate(self, case: Case, key: str, program: str = "anywarp") -> str:
        return number(self.of(case, program).get(key))

    def beside_peers(self, case: Case, key: str) -> list[str]:
        return [self.rate(case, key, program) for program in ("anywarp", *PEERS)]

    def decode(self) -> str:
        def row(case: Case) -> list[str]:
            limit = cases.decode_limit(self.of(case))
            return [case.name, *self.beside_peers(case, DECODE), number(limit), f"{self.of(case)[DECODE] / limit:.0%}"]

        shown = cases.MODELS + cases.BATCHES + cases.DEEP
        return table(["Decode", "anywarp", *PEERS, "Limit", "Share of it"], map(row, shown))

    def prefill(self) -> str:
        def row(case: Case) -> list[str]:
            return [case.name, *self.beside_peers(case, PREFILL), number(cases.prefill_limit(case, self.figures))]

        return table(["Prefill", "anywarp", *PEERS, "Limit"], map(row, cases.MODELS + cases.LONG))

    def mixed(self) -> str:
        rows = ([case.name, self.rate(case, OUTPUT), self.rate(case, OUTPUT, "vLLM")] for case in cases.MIXED)
        return table(["Output", "anywarp", "vLLM"], rows)

    def portable(self) -> str:
        rows = (
            [case.name, self.rate(case, DECODE), self.rate(case.in_batch(32), DECODE), self.rate(case, PREFILL)]
            for case in cases.PORTABLE
        )
        return table(["Model", "Decode", "Batch 32", "Prefill"], rows)

    def hybrid(self) -> str:
        ours, peer = self.of(cases.HYBRID), self.of(cases.HYBRID, PEER)

        def row(name: str, result: Result) -> list[str]:
            bandwidth = result["host_read_bytes_per_s"]
            share = result[DECODE] * result["host_bytes_per_token"] / bandwidth
            return [name, number(result[DECODE]), f"{bandwidth / 1e9:.0f}", f"{share:.0%}", number(result[PREFILL])]

        header = ["Program", "Decode", "Its host read, GB/s", "Share of that", "Prefill"]
        return table(header, [row("anywarp", ours), row(PEER, peer)])

    def memory(self) -> str:
        keys = ("weight_bytes", "cache_bytes", "device_bytes_in_use", "peak_host_bytes")
        rows = ([case.name, *(gigabytes(self.of(case)[key]) for key in keys)] for case in [*cases.MODELS, cases.HYBRID])
        return table(["Model", "Weights", "Cache", "On the card", "Peak on the host"], rows)

    def growth(self) -> str:
        def row(case: Case) -> list[str]:
            ours = self.of(case)
            rates = (ours[PREFILL], cases.prefill_limit(case, self.figures))
            times = (f"{case.prompt / rate:.3f}" for rate in rates if rate)
            return [f"{case.prompt:,}", *times, gigabytes(ours["cache_bytes"]), gigabytes(ours["device_bytes_in_use"])]

        return table(["Prompt", "Seconds", "Limit", "Cache, GB", "On the card, GB"], map(row, cases.GROWTH))

    def cpu(self) -> str:
        measured = self.figures["cpu"]
        peers = sorted({name for results in measured.values() for name in results} - {"anywarp"})
        rows = []
        for case, results in measured.items():
            ours = results["anywarp"]
            for work, key in (("prefill", PREFILL), ("decode", DECODE)):
                theirs = [results.get(name, {}).get(key, 0) for name in peers]
                lead = f"{ours[key] / max(theirs):.2f}" if any(theirs) else ""
                share = f"{ours[key] / cases.decode_limit(ours):.0%}" if key == DECODE else ""
                rows.append([f"{case}, {work}", *map(number, [ours[key], *theirs]), lead, share])
        return table(["Work", "anywarp", *peers, "Against the faster", "Share of bandwidth"], rows)

    def headline(self, works: tuple[str, ...] = cases.WORKS) -> str:
        def row(work: str, shown: list[Case], key: str) -> list[str]:
            return [work, *(" / ".join(rate or "-" for rate in self.beside_peers(case, key)) for case in shown)]

        rows = (row(work, *shown) for work, shown in zip(works, cases.HEADLINE, strict=True))
        return table([" / ".join(["anywarp", *PEERS]), *(case.name for case in cases.FEATURED)], rows)

    def headline_zh(self) -> str:
        return self.headline(("单路解码", "32 路解码", "128 路解码", "预填充", "256 个请求的总吞吐"))


def rewrite(text: str, figures: Figures) -> str:
    def filled(place: re.Match[str]) -> str:
        write: Callable[[], str] = getattr(Tables(figures), place[2])
        return f"{place[1]}\n{write()}\n{place[3]}"

    return PLACE.sub(filled, text)
