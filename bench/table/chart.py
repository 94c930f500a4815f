"""The README's chart: one panel for each kind of work, with each program's speed against the fastest."""

from pathlib import Path

import matplotlib
from cases import FEATURED, HEADLINE, WORKS, Figures
from matplotlib.figure import Figure
from page import PEERS, number

COLOURS = dict(zip(("anywarp", *PEERS), ("#2563eb", "#d97706", "#9ca3af"), strict=True))
HEIGHT = 0.8 / len(COLOURS)  # of a bar, in rows


def draw_chart(figures: Figures, path: Path) -> None:
    figure = Figure(figsize=(11, 3.2), layout="constrained")
    panels = figure.subplots(1, len(WORKS), sharey=True)
    for axes, work, (cases, key) in zip(panels, WORKS, HEADLINE, strict=True):
        rates = [[figures["gpu"][case.name].get(program, {}).get(key) or 0 for program in COLOURS] for case in cases]
        for turn, (program, colour) in enumerate(COLOURS.items()):
            places = [row - 0.4 + (turn + 0.5) * HEIGHT for row in range(len(cases))]
            bars = axes.barh(places, [row[turn] / max(row) for row in rates], HEIGHT, color=colour, label=program)
            axes.bar_label(bars, [number(row[turn]) for row in rates], padding=2, fontsize=8)
        axes.set_title(work, fontsize=9, loc="left")
        axes.set(xlim=(0, 1.35), xticks=[], ylim=(len(cases) - 0.5, -0.5))
        axes.set_yticks(range(len(FEATURED)), [case.name for case in FEATURED])
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.suptitle(f"Tokens a second on one {figures['gpu'][FEATURED[0].name]['anywarp']['device_name']}")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "anywarp"}):  # the same bytes each time
        figure.savefig(path, metadata={"Date": None})
