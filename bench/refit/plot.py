"""Draws predicted steps against measured ones."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter

from refit.judge import Outcome, grouped

LIMITS = (0.05, 500)


def draw(outcomes: list[Outcome], path: Path) -> None:
    figure = Figure(figsize=(10, 5), layout="constrained")
    stacks = grouped(outcomes, lambda outcome: outcome.run.stack or "no preset")
    for place, (title, is_aside) in enumerate((("Kept aside", True), ("Fitted", False)), start=1):
        axes = figure.add_subplot(1, 2, place, xscale="log", yscale="log", xlim=LIMITS, ylim=LIMITS)
        band = [[end * factor for end in LIMITS] for factor in (0.8, 1.2)]
        axes.fill_between(LIMITS, band[0], band[1], color="0.9", label="within 20%")
        for name, group in sorted(stacks.items()):
            shown = [outcome for outcome in group if outcome.run.is_kept_aside == is_aside]
            measured = [outcome.run.step_s for outcome in shown]
            axes.scatter(measured, [outcome.step_s for outcome in shown], s=9, label=name)
        axes.set(title=title, xlabel="Measured step (s)", ylabel="Simulated step (s)", aspect=1)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(FormatStrFormatter("%g"))
        if is_aside:
            axes.legend(frameon=False, fontsize="small")
    figure.savefig(path, dpi=100, metadata={"Software": None})
