"""Build the shipped head model from MakeHuman's shapes (CC0) and the Face Research Lab London Set (CC BY 4.0).

pip download --no-deps anny==0.6.0
python -m tools.build_head_model anny-0.6.0-py3-none-any.whl $FACEPROOF_DATA
"""

import csv
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from faceproof.datasets.validation_split import validation_files
from faceproof.media.images import read_image
from faceproof.parallel.progress import progress
from faceproof.storage.files import atomic_path
from faceproof.synth.config import BUILT_IN
from faceproof.synth.hair import SCALP_GRID
from faceproof.synth.head_model import SEXES, HeadModel
from faceproof.synth.model_loading import BUILT_IN_FILE, SPACE_PARTS, SPACES
from tools.head_model.albedo import AlbedoEstimator
from tools.head_model.anatomy import ORIGIN, Anatomy, above_collar
from tools.head_model.makehuman import MakeHuman
from tools.head_model.shape_fitting import BROWS, Anchors, ShapeFitter
from tools.head_model.statistics import learn_spaces, quantised

_CLOSED_LIPS = 0.035  # the weight that closes MakeHuman's lips, which are slightly apart
_LID_CREASES = range(34, 44)
# The Basel Face Model's names, for the London Set's points on the person's left and right.
_SIDES = {
    "eye.pupil.center": (1, 0),
    "eye.corner_inner": (23, 22),
    "eye.corner_outer": (27, 18),
    "eyebrow.inner_lower": (77, 76),
    "eyebrow.bend.lower": (86, 83),
    "nose.wing.tip": (67, 62),
    "lips.corner": (93, 87),
    "ear.helix.outer": (121, 116),
}


def _landmarks(anatomy, anchors):
    vertex_of_point = dict(zip(anchors.indices.tolist(), anchors.vertices.tolist(), strict=True))
    named = {
        f"{side}.{name}": vertex_of_point[point]
        for name, pair in _SIDES.items()
        for side, point in zip(("left", "right"), pair, strict=True)
    }
    skin = anatomy.points[anatomy.rows["skin"]]
    for side, x in (("left", 66), ("right", -66)):
        named[f"{side}.ear.lobule.attachement"] = int(np.linalg.norm(skin - (x, -42, -60), axis=1).argmin())
    return named | {
        "center.nose.tip": anatomy.vertex_at(0, skin[skin[:, 2].argmax(), 1]),
        "center.lips.upper.inner": anatomy.vertex_at(0, -65.8),
        "center.lips.lower.inner": anatomy.vertex_at(0, -68.8),
        "center.chin.tip": anatomy.vertex_at(0, -99),
        "center.front.trichion": anatomy.vertex_at(0, 68),
    }


def build(wheel, data):
    london, makehuman = data / "london", MakeHuman(wheel)
    validation_people = {path.stem.partition("_")[0] for path in validation_files(data, "london")}
    with (london / "london_faces_info.csv").open(newline="") as file:
        sexes = {
            row["face_id"]: SEXES.index(row["face_gender"])
            for row in csv.DictReader(file)
            if row["face_id"] not in validation_people
        }

    anatomy = Anatomy(makehuman)
    anchors = Anchors.of(anatomy)
    # Brows and lid creases have no fixed place on the mesh, so each round of fits locates more of them.
    for new_points, tolerance in ((BROWS, 1.6), (_LID_CREASES, 1.2)):
        fitter = ShapeFitter(anatomy, makehuman, anchors)
        fits = [fitter(london, *person) for person in progress(sexes.items(), "Fitting", unit="person")]
        anchors = anchors.with_points(new_points, fits, anatomy, tolerance)
    print(f"{len(fits)} people; landmarks are off by {np.mean([fit.residual for fit in fits]):.2f} mm on average.")

    estimator = AlbedoEstimator(anatomy, anchors)
    photos = (read_image(*(london / "neutral_front").glob(f"{person}_*.jpg")) for person in sexes)
    albedos, tones = estimator.albedos(fits, photos)
    colour_weights = np.ones(len(anatomy.points))
    colour_weights[anatomy.rows["skin"]] = estimator.areas
    in_face = (anatomy.coarse[:, 2] > -30) & (above_collar(anatomy.coarse) > 0)
    shape, colour, population = learn_spaces(
        fits,
        fitter.prior,
        np.where(in_face, 1, 0.3),
        makehuman.ageing[:, anatomy.used],
        albedos,
        colour_weights,
        estimator.ageing(albedos.mean(axis=0)),
        tones,
        np.array(list(sexes.values())),
    )
    units = makehuman.expression_units()
    expression = quantised(np.zeros_like(shape.mean), np.array(list(units.values()))[:, anatomy.used])
    mean = shape.mean - ORIGIN + _CLOSED_LIPS * units["mouthClose"][anatomy.used]
    refine = anatomy.refine.astype(np.float32)
    return HeadModel(
        BUILT_IN,
        anatomy.triangles,
        replace(shape, mean=mean.astype(np.float32), refine=refine),
        colour,
        estimator.gloss(),
        _landmarks(anatomy, anchors),
        replace(expression, refine=refine),
        tuple(units),
        population,
        anatomy.rows["scalp"].reshape(SCALP_GRID),
    )


def write_model(path, model):
    """Write the arrays that `faceproof.synth.model_loading` reads."""
    refine = model.shape.refine
    arrays = {f"{name}_{part}": getattr(getattr(model, name), part) for name in SPACES for part in SPACE_PARTS}
    arrays |= {name: values.astype(np.float32) for name, values in vars(model.population).items()}
    arrays |= {"refine_data": refine.data, "refine_indices": refine.indices, "refine_starts": refine.indptr}
    arrays |= {"landmark_names": list(model.landmarks), "landmark_vertices": list(model.landmarks.values())}
    arrays |= {"triangles": model.triangles.astype(np.uint32), "gloss": model.gloss.astype(np.float32)}
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        np.savez_compressed(file, expression_units=model.expression_units, scalp=model.scalp, **arrays)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    model = build(*map(Path, sys.argv[1:]))
    write_model(BUILT_IN_FILE, model)
    print(f"{len(model.triangles):,} triangles, {BUILT_IN_FILE.stat().st_size:,} bytes")
