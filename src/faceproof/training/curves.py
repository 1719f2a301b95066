"""A training run's curves as one picture."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

from faceproof.report.plots import COLOURS

_STYLE: dict[Any, Any] = {
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
}


def figure_name(key: str) -> str:
    return "Equal error rate" if key == "eer" else key.replace("_", " ").capitalize()


def curves_picture(log: Sequence[Mapping[str, float]]) -> bytes:
    """Return a PNG file that plots the losses, the figures on held-out data, and the learning rate."""
    import matplotlib
    from matplotlib.figure import Figure

    names = list(dict.fromkeys(name for row in log for name in row))
    held_out = [name for name in log[0] if name != "step"]  # The row of step 0 holds no losses.
    panels = {
        "Loss": [name for name in names if name not in ("step", "rate", *held_out)],
        "On held-out data": held_out,
        "Learning rate": ["rate"],
    }
    panels = {title: shown for title, shown in panels.items() if shown}
    with matplotlib.rc_context(_STYLE):
        figure = Figure((3.5 * len(panels), 3.8), layout="constrained")
        for axes, (title, shown) in zip(figure.subplots(1, len(panels), sharex=True), panels.items(), strict=True):
            for index, name in enumerate(shown):
                points = {row["step"]: row[name] for row in log if name in row}
                style = "o-" if name in held_out or len(points) == 1 else "-"
                colour = COLOURS[index % len(COLOURS)]
                axes.plot(list(points), list(points.values()), style, color=colour, label=figure_name(name), ms=3)
            axes.set(title=title, xlabel="Step", ylim=(min(0, axes.dataLim.ymin), None))
            axes.locator_params("x", integer=True, nbins=5)
            if len(shown) > 1:
                axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2, fontsize="small")
            if shown is held_out:
                axes.set_ylim(0, 1.02)
                axes.yaxis.set_major_formatter(lambda value, _: f"{value:.0%}")
        file = io.BytesIO()
        figure.savefig(file, format="png", dpi=110, bbox_inches="tight")
    return file.getvalue()
