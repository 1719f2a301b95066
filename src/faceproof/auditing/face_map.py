"""The plot of where on a face an occlusion does the most harm."""

from typing import Any

import numpy as np

from faceproof.degrade.face_frame import CENTRES, SIDE
from faceproof.report.plots import svg_plot


def face_map(drops: np.ndarray) -> str:
    """Draw a square grid of drops in similarity over the outline of a face, and return the plot as a data URI."""
    from matplotlib.patches import Arc, Ellipse

    with svg_plot(3.8, 3.0) as plot:
        axes = plot.axes
        image = axes.imshow(drops, "YlOrRd", extent=(0, SIDE, SIDE, 0), vmin=0, vmax=max(np.nanmax(drops), 1e-6))
        outline: dict[str, Any] = {"fill": False, "color": "#222222", "linewidth": 1.2}
        axes.add_patch(Ellipse((80, 76), 122, 168, **outline))
        for eye in ("left_eye", "right_eye"):
            axes.add_patch(Ellipse(CENTRES[eye], 22, 9, **outline))
        axes.add_patch(Arc((80, 117), 40, 16, theta1=0, theta2=180, **outline))
        axes.plot([78, 70, 80, 90], [70, 98, 103, 98], color="#222222", linewidth=1.2)
        axes.set(xlim=(0, SIDE), ylim=(SIDE, 0))
        axes.set_axis_off()
        axes.figure.colorbar(image, label="Drop in similarity", shrink=0.85)
    return plot.uri
