"""A training run's curves as one picture."""

import io
from collections.abc import Mapping, Sequence

from faceproof.report.plots import COLOURS, styled_figure

_VALIDATION = {"accuracy": "Accuracy", "eer": "Equal error rate"}


def curves_picture(log: Sequence[Mapping[str, float]]) -> bytes:
    """A PNG of the losses, the figures on held-out people, and the learning rate."""
    names = list(dict.fromkeys(name for row in log for name in row))
    panels = {
        "Loss": [name for name in names if name not in ("step", "rate", *_VALIDATION)],
        "On held-out people": [name for name in names if name in _VALIDATION],
        "Learning rate": ["rate"],
    }
    panels = {title: shown for title, shown in panels.items() if shown}
    with styled_figure(3.5 * len(panels), 3.2) as figure:
        for axes, (title, shown) in zip(figure.subplots(1, len(panels), sharex=True), panels.items(), strict=True):
            for index, name in enumerate(shown):
                rows = [row for row in log if name in row]
                axes.plot(
                    [row["step"] for row in rows],
                    [row[name] for row in rows],
                    "o-" if name in _VALIDATION or len(rows) == 1 else "-",
                    color=COLOURS[index % len(COLOURS)],
                    label=_VALIDATION.get(name, name),
                    markersize=3,
                )
            axes.set(title=title, xlabel="Step", ylim=(min(0, axes.dataLim.ymin), None))
            axes.xaxis.get_major_locator().set_params(integer=True, nbins=5)
            if len(shown) > 1:
                axes.legend()
            if _VALIDATION.keys() & set(shown):
                axes.set_ylim(0, 1.02)
                axes.yaxis.set_major_formatter(lambda value, _: f"{value:.0%}")
        file = io.BytesIO()
        figure.savefig(file, format="png", dpi=110)
    return file.getvalue()
