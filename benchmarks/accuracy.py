"""LFW and MFR2 from unaligned photos, the engines' agreement, and the detector on the validation split."""

import numpy as np

import faceproof as fp
from benchmarks.common import ENGINES, SETTINGS, data_folder, lfw_photos, publish
from faceproof.datasets.validation_split import validation_files
from faceproof.media.discovery import find_media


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
    recognizer, lenient = fp.Recognizer(workers=None), fp.Recognizer(workers=None, min_score=0)
    textures = list(find_media(data_folder() / "textures"))
    results = {
        "textures": len(textures),
        "textures_with_a_face": len(recognizer.embed_many(textures)),
        "textures_with_a_face_at_any_score": len(lenient.embed_many(textures)),
    }
    fairface = list(find_media(data_folder() / "fairface/validation"))[-1000:]
    for name, files in (("london", validation_files(data_folder(), "london")), ("fairface", fairface)):
        upright = recognizer.embed_many(files)
        rows = enumerate(upright.paths)
        turned = recognizer.embed_many((np.rot90(fp.read_image(path), 1 + row % 3) for row, path in rows))
        nearest = (turned.embeddings @ upright.embeddings.T).max(axis=1)
        results[name] = {
            "photos": len(files),
            "found": len(upright) / len(files),
            "found_at_any_score": len(lenient.embed_many(files)) / len(files),
            "found_after_a_quarter_turn": len(turned) / len(upright),
            "same_embedding_after_a_quarter_turn": float((nearest > 0.99).sum() / len(upright)),
        }
    return results


if __name__ == "__main__":
    results = {
        "lfw": {name: protocol("lfw", **settings) for name, settings in SETTINGS.items()},
        "mfr2": protocol("mfr2"),
        "mfr2 at any score": protocol("mfr2", min_score=0),
    }
    publish("accuracy", results | {"agreement": agreement(), "detection": detection()})
