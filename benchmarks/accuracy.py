"""LFW and MFR2 from unaligned photos, the engines' agreement, and the detector on the validation split."""

import numpy as np

import faceproof as fp
from benchmarks.common import ENGINES, data_folder, lfw_photos, publish
from faceproof.datasets.validation import validation_files


def protocol(engine, name):
    result = fp.evaluate(fp.Recognizer(engine=engine, workers=None), data_folder() / name)
    return {key: getattr(result, key) for key in ("accuracy", "accuracy_std", "eer", "pairs", "failed_images")}


def agreement():
    photos = lfw_photos(1000)
    first, second = (fp.Recognizer(engine=engine, workers=None).embed_many(photos) for engine in ENGINES)
    everyone = fp.Recognizer(workers=None).embed_many(photos, all_faces=True)
    leads = everyone.embeddings[[everyone.paths.index(photo) for photo in photos]]
    return {
        "photos": len(photos),
        "largest_difference_between_engines": float(np.abs(first.embeddings - second.embeddings).max()),
        "early_stop_gives_the_full_search_s_face": float(np.mean((leads * first.embeddings).sum(axis=1) > 0.99999)),
    }


def detection():
    recognizer = fp.Recognizer(workers=None)
    textures = validation_files(data_folder(), "textures")
    results = {"textures": len(textures), "textures_with_a_face": sum(bool(recognizer.detect(t)) for t in textures)}
    for name in ("london", "utkface"):
        files = validation_files(data_folder(), name)
        upright = recognizer.embed_many(files)
        rows = enumerate(upright.paths)
        turned = recognizer.embed_many(
            (np.rot90(fp.read_image(path), 1 + row % 3) for row, path in rows), all_faces=False
        )
        nearest = (turned.embeddings @ upright.embeddings.T).max(axis=1)
        results[name] = {
            "photos": len(files),
            "found": len(upright) / len(files),
            "same_embedding_after_a_quarter_turn": float((nearest > 0.99).sum() / len(upright)),
        }
    return results


if __name__ == "__main__":
    results = {"lfw": {engine: protocol(engine, "lfw") for engine in ENGINES}, "mfr2": protocol("auto", "mfr2")}
    publish("accuracy", results | {"agreement": agreement(), "detection": detection()})
