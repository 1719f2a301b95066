"""Tiny real runs of every command and every public function, which note the JSON keys, columns and result objects.

Each scenario works in an empty current folder. Inputs are written here, so that no helper ties them to the layout of
the package. Most include a broken file, so that the keys of failures are printed too.
"""

import csv
import inspect
import shutil
from collections import defaultdict
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import skimage.data
from PIL import Image

import faceproof as fp
from tests.surface.interface import RECORD, parameters, public, run_json
from tests.surface.settings import write_toml

SMALL_MODEL = RECORD.with_name("trained-1.onnx")
ON_CROPS = ("--model", SMALL_MODEL, "--aligned", "--workers", 1)
# The keys of these tables are names of models or folders, and no part of the format.
_KEYED_BY_DATA = ("findings", "failures", "groups")


class Observer:
    """Runs commands and calls, and collects what they give. `signatures` are the released ones."""

    def __init__(self, signatures):
        self._signatures = signatures
        self.json, self.csv, self.objects, self.parameters = defaultdict(set), {}, {}, {}

    def command(self, name, *arguments, label=None):
        lines = run_json(*name.split(), *arguments)
        for line in lines:
            self.json[label or name] |= set(key_paths(line))
        return lines

    def table(self, label, path):
        with Path(path).open(encoding="utf-8-sig", newline="") as file:
            self.csv[label] = next(csv.reader(file))

    def call(self, name, *arguments, on=None, **options):
        """Call a function, or a method of the object `on`, with every other released default spelt out as a keyword.

        That shows the keywords to be accepted, even where the signature only says `**options`.
        """
        function = public(name) if on is None else getattr(on, name.split(".")[-1])
        self.parameters[name] = parameters(function)
        released = self._signatures.get(name, self.parameters[name])
        defaults = {
            one["name"]: one["default"]
            for place, one in enumerate(released)
            if "default" in one and (one["kind"] == "keyword_only" or place >= len(arguments))
        }
        result = function(*arguments, **defaults | options)
        return list(result) if inspect.isgenerator(result) else result


def key_paths(value, path=""):
    """The keys of a JSON value at every depth, such as `faces[].box`."""
    if isinstance(value, list):
        for item in value:
            yield from key_paths(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            below = f"{path}.*" if path in _KEYED_BY_DATA else f"{path}.{key}".removeprefix(".")
            yield below
            yield from key_paths(item, below)


def write_photos():
    """Write `photos/Eileen` with a portrait, a video of it, a picture without a face and a broken file."""
    folder, portrait = Path("photos/Eileen"), skimage.data.astronaut()[20:220, 125:325]
    folder.mkdir(parents=True)
    Image.fromarray(portrait).save(folder / "face.png")
    Image.new("RGB", (64, 64), "grey").save(folder / "blank.png")
    (folder / "broken.png").write_bytes(b"no picture")
    video = cv2.VideoWriter(str(folder / "clip.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (200, 200))
    for _ in range(2):
        video.write(cv2.cvtColor(portrait, cv2.COLOR_RGB2BGR))
    video.release()
    return str(folder), str(folder / "face.png")


def write_crops(folder="people", people=16, photos=4):
    """Write a folder for each made-up person, with crops of coarse colours, and one broken file."""
    rng = np.random.default_rng(0)
    for person in range(people):
        Path(folder, str(person)).mkdir(parents=True)
        look = rng.integers(30, 220, (4, 4, 3))
        for photo in range(photos):
            cells = (look + rng.integers(-30, 30, look.shape)).astype(np.uint8)
            Image.fromarray(cells.repeat(8, 0).repeat(8, 1)).save(f"{folder}/{person}/{photo}.png")
    Path(folder, "0", "broken.png").write_text(f"no picture of {folder}")  # `harden` drops what two folders share
    return folder


def write_cfp(people):
    """Write CFP's lists for two people of `write_crops`. That layout has a second protocol, which is a `variant`."""
    photos = "".join(f"{at + 1} ../../{people}/{at // 2}/{at % 2}.png\n" for at in range(4))
    files = {"Pair_list_F.txt": photos, "Pair_list_P.txt": photos}
    for split in ("FP/01", "FP/02", "FF/01", "FF/02"):
        files |= {f"Split/{split}/same.txt": "1,2\n3,4\n", f"Split/{split}/diff.txt": "1,3\n2,4\n"}
    for name, text in files.items():
        Path("cfp/Protocol", name).parent.mkdir(parents=True, exist_ok=True)
        Path("cfp/Protocol", name).write_text(text)
    return "cfp"


def recognition(see):
    folder, photo = write_photos()
    see.command("detect", folder, "--workers", 1)
    see.command("align", folder, "--out", "aligned", "--workers", 1)
    see.command("embed", folder, "--out", "faces.npz", "--workers", 1)
    see.command("verify", folder, folder, "--workers", 1)
    see.command("group", folder, "--out", "groups", "--workers", 1)
    see.table("group: groups.csv", "groups/groups.csv")

    recognizer = see.call("Recognizer")
    use = partial(see.call, on=recognizer)
    verdict = use("Recognizer.verify", photo, photo)
    (face,) = use("Recognizer.detect", photo)
    crop = use("Recognizer.align", photo)
    use("Recognizer.embed", photo)
    use("Recognizer.embed_crops", [crop])
    use("Recognizer.threshold")
    table = use("Recognizer.embed_many", folder)
    see.call("Embeddings.save", "again.npz", on=table)
    see.call("ModelSpec.to_toml", on=recognizer.spec)
    see.call("ModelSpec.save", "spec.toml", on=recognizer.spec)
    groups = see.call("group", recognizer, [photo], "groups-again")
    degradation = see.call("Degradation", "noise", 10)
    degraded = see.call("Degradation.__call__", see.call("read_image", photo), face.landmarks, on=degradation)
    for measure in ("psnr", "ssim"):
        see.call(measure, fp.read_image(photo), degraded)
    see.objects |= {
        "Recognizer": recognizer,
        "Recognizer.spec": recognizer.spec,
        "Recognizer.verify()": verdict,
        "Recognizer.verify().a": verdict.a,
        "Recognizer.verify().b": verdict.b,
        "Recognizer.detect()[]": face,
        "Recognizer.detect_many()[]": use("Recognizer.detect_many", [photo])[0],
        "Recognizer.embed_many()": table,
        "Recognizer.embed_many().failed[]": table.failed[0],
        "Embeddings.load()": see.call("Embeddings.load", "again.npz"),
        "group()": groups,
        "group().faces[]": groups.faces[0],
        "write_crops()[]": see.call("write_crops", recognizer, [photo], "aligned-again")[0],
    }


def gallery(see):
    folder, photo = write_photos()
    see.command("gallery add", "staff.db", "photos", "--workers", 1)
    see.command("gallery list", "staff.db")
    see.command("identify", "staff.db", folder, "--workers", 1)
    see.command("gallery export", "staff.db", "--out", "staff.csv")
    see.table("gallery export", "staff.csv")
    see.command("gallery remove", "staff.db", "Eileen")

    recognizer = fp.Recognizer()
    with see.call("Gallery", "other.db", recognizer) as opened:
        use, vectors = partial(see.call, on=opened), recognizer.embed(photo)[None]
        report = use("Gallery.add", "Eileen", [photo])
        (person,) = use("Gallery.identify", photo)
        see.objects |= {
            "Gallery.add()": report,
            "Gallery.add().added[]": report.added[0],
            "Gallery.add_folders()": use("Gallery.add_folders", "photos"),
            "Gallery.identify()[]": person,
            "Gallery.identify()[].candidates[]": person.candidates[0],
            "Gallery.identify_many()[]": use("Gallery.identify_many", [photo])[0],
            "Gallery.search()[]": use("Gallery.search", vectors)[0],
            "Gallery.people()[]": use("Gallery.people")[0],
        }
        use("Gallery.add_embeddings", ["Ada"], -vectors)
        use("Gallery.export", "other.npz")
        use("Gallery.remove", "Ada")
        assert opened.model == "dlib"
    see.call("Gallery.close", on=fp.Gallery("other.db"))


def completion_and_aggregation(see):
    folder, photo = write_photos()
    see.command("complete", folder, "--out", "completed", "--strip", "--workers", 1)
    see.command("aggregate", folder, "--out", "one.png", "--sheet", "sheet.png", "--workers", 1)
    recognizer = fp.Recognizer(complete=True)
    see.objects |= {
        "Recognizer.complete()": see.call("Recognizer.complete", photo, on=recognizer),
        "write_completions()[]": see.call("write_completions", recognizer, [photo], "again")[0],
    }
    recognizer = fp.Recognizer()
    see.objects |= {
        "Recognizer.aggregate()": see.call("Recognizer.aggregate", [photo], on=recognizer),
        "write_aggregate()": see.call("write_aggregate", recognizer, [photo], "again.png"),
    }


def listings(see):
    see.command("models")
    see.command("models", "dlib-robust", label="models MODEL")
    see.command("train", "--list", label="train --list")
    see.command("study", "--list", label="study --list")
    see.command("study", RECORD.with_name("study-1") / "study.toml", "--list", label="study NAME --list")
    see.json["fp.models()"] = set(key_paths(see.call("models")))
    see.call("recipes")
    see.call("shipped_studies")


def evaluation(see):
    people = write_crops()
    see.command("calibrate", people, "--out", "small.toml", *ON_CROPS)
    # The third person has no reference, which makes the search open-set.
    roles = ["0/0.png,0,reference", "0/1.png,0,probe", "1/0.png,1,reference", "1/1.png,1,probe", "2/0.png,2,probe"]
    Path("roles.csv").write_text("path,identity,role\n" + "".join(f"{people}/{row}\n" for row in roles))
    see.command("evaluate", people, write_cfp(people), "roles.csv", "--out", "report", *ON_CROPS)
    assert see.command("evaluate", "cfp", "--aligned", "--workers", 1)[0]["model"] == "dlib"
    for name in ("results.csv", "roc.csv", "cmc.csv"):
        see.table(f"evaluate: {name}", f"report/{name}")

    recognizer = fp.Recognizer(SMALL_MODEL, aligned=True)
    results = see.call("evaluate_many", recognizer, [people])
    see.call("save_evaluations", results, "again")
    see.objects |= {
        "calibrate()": see.call("calibrate", recognizer, people),
        "evaluate()": see.call("evaluate", recognizer, people),
        "evaluate_many()[]": results[0],
    }


def audit(see):
    people = write_crops(people=4, photos=2)
    see.command("audit", people, "--out", "report", "--condition", "noise/10", *ON_CROPS)
    see.table("audit: results.csv", "report/results.csv")
    recognizer = fp.Recognizer(SMALL_MODEL, aligned=True)
    result = see.call("audit", recognizer, people, conditions=["noise/10"])
    assert fp.audit(recognizer, people, conditions=["noise/10"]).rows == result.rows, "A default has changed."
    see.call("audit().save", "again", on=result)
    see.objects["audit()"] = result
    see.json["fp.audit().rows"] = set(key_paths(result.rows))


def generation(see):
    see.command("generate", "--out", "run", "--identities", 1, "--per-identity", 1, "--size", 32, "--workers", 1)
    see.table("generate: metadata.csv", "run/metadata.csv")
    faces = see.call("GeneratedFaces", identities=1, per_identity=1, size=32)
    see.json["fp.GeneratedFaces()[].row"] = set(faces[0].row)
    see.objects |= {
        "generate()": see.call("generate", out="again", identities=1, per_identity=1, size=32, workers=1),
        "GeneratedFaces": faces,
        "GeneratedFaces()[]": faces[0],
        "GeneratedFaces.render()": see.call("GeneratedFaces.render", faces[0].row, on=faces, yaw=90),
    }


_BRIEF = {"steps": 1, "batch": 4, "validation": {"people": 8, "times": 1}}
_SMALL = {"size": 32, "model": str(SMALL_MODEL), "discriminator_width": 4}
_NARROW = {"width": 4, "mask_width": 4, "fine_width": 4, "depth": 1, "self_attention": False, "cross_attention": False}
_TINY_RECIPES = {
    "aggregation": _SMALL | {"base": "pifan-cpu", "network": {"widths": [8, 8], "head_width": 8, "fold": 1}},
    "classification": {"base": "alexnet-cpu", "size": 32, "network": {"width": 0.05, "hidden": 8}},
    "completion": _SMALL | {"base": "c2f-dan", "network": _NARROW},
    "detection": {"base": "detector", "backgrounds": "walls"},
    "recognition": {"base": "resnet18-cpu", "input": {"size": 32}, "network": {"width": 0.125, "features": 16}},
    "spotting": {"base": "spotter", "size": 72},
}
_TRAINING = ("--aligned", "--device", "cpu", "--precision", "float32", "--workers", 1)
_AS_KEYWORDS = {"aligned": True, "device": "cpu", "precision": "float32", "workers": 1}


def training(task, see):
    people = write_crops(photos=5)
    write_crops("walls", people=3)
    recipe = write_toml("tiny.toml", _TINY_RECIPES[task] | _BRIEF | {"stages": []})
    see.command("train", recipe, "--data", people, "--out", "run", *_TRAINING, label=f"train ({task})")
    see.table(f"train ({task}): log.csv", "run/log.csv")
    if task == "recognition":
        see.table("train: failures.csv", "run/failures.csv")
        see.objects["train()"] = see.call("train", recipe, data=people, out="run", **_AS_KEYWORDS)


def hardening(see):
    people, labelled = write_crops(photos=3), write_crops("labelled", people=3, photos=2)
    recipe = write_toml("tiny.toml", {"base": "harden", "invented": 0} | _BRIEF)
    aim = ("--model", SMALL_MODEL, "--recipe", recipe, "--against", "noise", "--validate", labelled)
    see.command("harden", "--data", people, "--out", "run", *aim, *_TRAINING)
    for name in ("results.csv", "log.csv"):
        see.table(f"harden: {name}", f"run/{name}")
    options = {"recipe": recipe, "against": ["noise"], "validate": labelled} | _AS_KEYWORDS
    made = see.call("harden", SMALL_MODEL, data=people, out="run", **options)
    see.objects |= {"harden()": made, "harden().audit": made.audit}


def bias_study(see):
    folder = shutil.copytree(RECORD.with_name("study-1"), Path("study"))  # its one run is trained already
    see.command("study", folder / "study.toml", "--out", "out", "--runs", folder / "runs", "--workers", 1)
    for name in ("results.csv", "totals.csv"):
        see.table(f"study (bias): {name}", f"out/{name}")
    see.objects["study()"] = see.call("study", folder / "study.toml", out="again", runs=folder / "runs", workers=1)


def ablation_study(see):
    tests = {"Generated": {"generator": {"identities": 2, "per_identity": 2, "size": 96}}}
    study = {"kind": "ablation", "recipe": "harden", "tests": tests, "cases": {"As it is": {"trains": False}}}
    file = write_toml("study.toml", study)
    see.command("study", file, "--out", "out", "--runs", "runs", "--workers", 1, label="study (ablation)")
    for name in ("results.csv", "totals.csv"):
        see.table(f"study (ablation): {name}", f"out/{name}")


_PLAIN = (recognition, gallery, completion_and_aggregation, listings, evaluation, audit, generation)
SCENARIOS = {scenario.__name__: scenario for scenario in (*_PLAIN, hardening, bias_study, ablation_study)} | {
    f"training_{task}": partial(training, task) for task in _TINY_RECIPES
}
