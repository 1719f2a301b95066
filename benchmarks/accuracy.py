"""LFW and MFR2 from unaligned photos, the engines' agreement, and the detector on the validation split."""

import numpy as np

import faceproof as fp
from benchmarks.common import ENGINES, SETTINGS, data_folder, lfw_photos, publish
from faceproof.datasets.validation import validation_files


def protocol(name, **settings):
    result = fp.evaluate(fp.Recognizer(workers=None, **settings), data_folder() / name)
    return {key: getattr(result, key) for key in ("accuracy", "accuracy_std", "eer", "pairs", "failed_images")}


def cosines(first, second):
    values = (first * second).sum(axis=1)
    return {"mean_distance": float(1 - values.mean()), "largest_distance": float(1 - values.min())}


def agreement():
    """Cosine distances from onnxruntime's embeddings. Textures as crops are the worst case for 8-bit ranges."""
    photos, textures = (
        lfw_photos(1000),
        [fp.read_image(t)[:150, :150] for t in validation_files(data_folder(), "textures")],
    )
    recognizers = {name: fp.Recognizer(workers=None, **settings) for name, settings in SETTINGS.items()}
    faces = {name: recognizer.embed_many(photos).embeddings for name, recognizer in recognizers.items()}
    everyone = recognizers["openvino"].embed_many(photos, all_faces=True)
    leads = everyone.embeddings[[everyone.paths.index(photo) for photo in photos]]
    return {
        "photos": len(photos),
        "openvino": cosines(faces["openvino"], faces["onnxruntime"]),
        "openvino float32": cosines(faces["openvino float32"], faces["onnxruntime"]),
        "openvino on textures": cosines(*(recognizers[name].embed_crops(textures) for name in ENGINES)),
        "early_stop_equals_full_search": float(np.mean((leads * faces["openvino"]).sum(axis=1) > 0.99999)),
    }


def detection():
    recognizer = fp.Recognizer(workers=None)
    textures = validation_files(data_folder(), "textures")
    results = {"textures": len(textures), "textures_with_a_face": sum(bool(recognizer.detect(t)) for t in textures)}
    for name in ("london", "utkface"):
        files = validation_files(data_folder(), name)
        upright = recognizer.embed_many(files)
        rows = enumerate(upright.paths)
        turned = recognizer.embed_many((np.rot90(fp.read_image(path), 1 + row % 3) for row, path in rows))
        nearest = (turned.embeddings @ upright.embeddings.T).max(axis=1)
        results[name] = {
            "photos": len(files),
            "found": len(upright) / len(files),
            "same_embedding_after_a_quarter_turn": float((nearest > 0.99).sum() / len(upright)),
        }
    return results


if __name__ == "__main__":
    results = {
        "lfw": {name: protocol("lfw", **settings) for name, settings in SETTINGS.items()},
        "mfr2": protocol("mfr2"),
    }
    publish("accuracy", results | {"agreement": agreement(), "detection": detection()})
