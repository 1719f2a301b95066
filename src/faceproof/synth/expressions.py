"""Named expressions, as mixtures of the built-in model's action units.

They are not drawn from a Gaussian, because a negative weight would bend the face in a way that no muscle can.
"""

import numpy as np

from faceproof.synth.head_model import HeadModel

NEUTRAL, RANDOM = "neutral", "random"

# A unit's name without its side stands for both sides.
EXPRESSIONS: dict[str, dict[str, float]] = {
    NEUTRAL: {},
    "smile": {"mouthSmile": 0.65, "cheekSquint": 0.35, "eyeSquint": 0.15},
    "laugh": {
        "mouthSmile": 0.85,
        "jawOpen": 0.2,
        "mouthUpperUp": 0.3,
        "mouthLowerDown": 0.3,
        "cheekSquint": 0.5,
        "eyeSquint": 0.35,
    },
    "speech": {"jawOpen": 0.22, "mouthLowerDown": 0.2, "mouthUpperUp": 0.15, "mouthFunnel": 0.15},
    "surprise": {"jawOpen": 0.4, "browInnerUp": 0.8, "browOuterUp": 0.8, "eyeWide": 0.7, "mouthFunnel": 0.15},
    "anger": {"browDown": 0.9, "eyeSquint": 0.45, "mouthPress": 0.5, "noseSneer": 0.25},
    "sadness": {"browInnerUp": 0.8, "mouthFrown": 0.7, "mouthShrugLower": 0.35, "eyeBlink": 0.15},
    "disgust": {"noseSneer": 0.8, "mouthUpperUp": 0.45, "browDown": 0.5, "eyeSquint": 0.4, "mouthFrown": 0.3},
    "pout": {"mouthPucker": 0.7},
    "blink": {"eyeBlink": 1},
}
_RARE = ("surprise", "anger", "sadness", "disgust", "pout", "blink")
# A random expression is one of these entries, so the common ones are repeated.
_RANDOM_CHOICES = (*6 * [NEUTRAL], *5 * ["smile"], *2 * ["laugh", "speech"], *_RARE)
_FULL_GAZE = 22  # degrees, at a unit's weight of 1
_ASYMMETRY = 0.12


def names_for(model: HeadModel) -> tuple[str, ...]:
    return (*EXPRESSIONS, RANDOM) if model.expression_units else (NEUTRAL, RANDOM)


def resolve_random(model: HeadModel, name: str, draw: float) -> str:
    """Replace "random" with the expression that a uniform draw selects. It stays for a model without named units."""
    if name != RANDOM:
        return name
    if model.expression_units:
        return _RANDOM_CHOICES[int(draw * len(_RANDOM_CHOICES))]
    return RANDOM if model.expression else NEUTRAL


def unit_weights(model: HeadModel, name: str, strength: float, gaze: float, rng: np.random.Generator) -> np.ndarray:
    """Return the weight of each action unit. A positive `gaze`, in degrees, turns the eyes to the image's right."""
    recipe, units = EXPRESSIONS[name], model.expression_units
    weights = np.array([recipe.get(unit.removesuffix("Left").removesuffix("Right"), 0.0) for unit in units])
    # No face is quite symmetric, but a blink must close both eyes.
    asymmetry = 0 if name == "blink" else _ASYMMETRY
    weights *= strength * (1 + asymmetry * rng.normal(size=len(units)).clip(-2, 2))
    for unit in ("eyeLookOutLeft", "eyeLookInRight") if gaze > 0 else ("eyeLookInLeft", "eyeLookOutRight"):
        weights[units.index(unit)] = abs(gaze) / _FULL_GAZE
    return weights.clip(0, 1 if name == "blink" else 1.5)
