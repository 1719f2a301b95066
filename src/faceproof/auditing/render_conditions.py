"""The conditions that audits have beyond degradations: another pose, light or expression, and combinations."""

from dataclasses import dataclass
from typing import Any

from faceproof.auditing.keys import Key, combined_key
from faceproof.degrade.conditions import KINDS, Degradation, Kind
from faceproof.evaluation.views import View
from faceproof.synth.light import ambient

YAW_BY_LIGHT = "yaw_by_light"
MAP_CONDITION = "square"
MAPS = (MAP_CONDITION, YAW_BY_LIGHT)  # Their rows are the cells of a heat map, measured on fewer probes.
MAP_YAWS = (-75, -50, -25, 0, 25, 50, 75)
MAP_LIGHTS = (-90, -60, -30, 0, 30, 60, 90)

_SIGNS = {"left": -1, "right": 1, "up": -1, "down": 1, "below": -1, "above": 1}
_LAMP_BRIGHTNESS, _ROOM_BRIGHTNESS = 0.95, 0.15

# fmt: off
RENDER_KINDS = {
    "yaw": Kind(None, "degrees", "the head turned {level:g}° to the {region} of the picture",
                (0, 180), (15, 30, 45, 60, 75, 90), ("left", "right")),
    "pitch": Kind(None, "degrees", "the head tilted {region} by {level:g}°", (0, 90), (15, 30, 45), ("up", "down")),
    "light": Kind(None, "a hard lamp's degrees from the camera", "a hard light {level:g}° off the camera ({region})",
                  (0, 180), (30, 60, 90), ("left", "right", "above", "below")),
    "expression": Kind(None, "strength", "an expression of strength {level:g} ({region})",
                       (0, 1.5), (0.5, 0.75, 1), ("laugh", "surprise", "disgust", "blink", "smile")),
    YAW_BY_LIGHT: Kind(None, "yaw, in degrees", "a yaw of {level:g}° ({region})",
                       (-180, 180), (), tuple(f"light_{angle}" for angle in MAP_LIGHTS)),
}
# fmt: on
CONDITIONS = RENDER_KINDS | KINDS


@dataclass(frozen=True)
class RenderCondition:
    """A change to a generated person's scene, which is then rendered again. `kind` is a key of `RENDER_KINDS`."""

    kind: str
    level: float
    region: str

    def __post_init__(self) -> None:
        RENDER_KINDS[self.kind].check(self.kind, self.level, self.region)

    @property
    def changes(self) -> dict[str, Any]:
        """The scene's new values, by the names that `GeneratedFaces.render` takes."""
        if self.kind == "expression":
            return {"expression": self.region, "expression_strength": self.level}
        if self.kind == YAW_BY_LIGHT:
            return {"yaw": self.level} | hard_light(float(self.region.removeprefix("light_")), 0)
        angle = _SIGNS[self.region] * self.level
        if self.kind == "light":
            return hard_light(angle, 0) if self.region in ("left", "right") else hard_light(0, angle)
        return {self.kind: angle}


@dataclass(frozen=True)
class Combination:
    """Several conditions at once. They are applied in this order, and only the first can be a rendered one."""

    first: Degradation | RenderCondition
    afterwards: tuple[Degradation, ...]


Condition = Degradation | RenderCondition | Combination


def key_and_view(condition: Condition) -> tuple[Key, View]:
    """Return the condition's key in the results, and the view that shows it to a model."""
    first, afterwards = (
        (condition.first, condition.afterwards) if isinstance(condition, Combination) else (condition, ())
    )
    parts = (first, *afterwards)
    on_crop = any(CONDITIONS[part.kind].needs_crop for part in parts)
    key = combined_key([(part.kind, part.region, float(part.level)) for part in parts])
    return key, View(first, on_crop, afterwards=afterwards)


def hard_light(azimuth: float, elevation: float) -> dict[str, Any]:
    """Return the changes that light a scene with one white lamp in a dim room. The angles are in degrees."""
    room = tuple(ambient(_ROOM_BRIGHTNESS).ravel().tolist())
    lamp = 3 * (_LAMP_BRIGHTNESS,)
    return {"lamp": lamp, "harmonics": room, "shadows": True, "light": azimuth, "light_elevation": elevation}
