import csv
import shlex
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
import torch
from torch import nn

import faceproof as fp
from faceproof.degrade.conditions import KINDS
from faceproof.geometry.alignment import TEMPLATES
from faceproof.hardening.closing_audit import audit_conditions
from faceproof.hardening.conditions import read_results, worst_conditions
from faceproof.hardening.student import Student
from faceproof.media.images import write_image
from faceproof.nets.patch_aligner import PatchAligner
from faceproof.recognition.aligner import Aligner
from faceproof.runtime.catalog import RECOGNIZERS
from faceproof.runtime.convert.graph import Graph
from faceproof.runtime.engines import Engine, Network
from faceproof.runtime.models import Model
from faceproof.runtime.weights import built_in_graph
from faceproof.storage.files import write_bytes
from faceproof.training.borders import without_border
from faceproof.training.differentiable import load_differentiable
from faceproof.training.identity import IdentityNetwork
from faceproof.training.learners import Learner
from faceproof.training.recipe_files import load_recipe
from tests.support.graphs import exported, iresnet
from tests.support.models import write_pooling
from tests.support.people import write_people
from tests.support.photos import eileen, grace
from tests.support.training import assert_same

pytestmark = pytest.mark.slow

HARDEN = ("harden", "--model", "mine.onnx", "--data", "faces", "--aligned", "--precision", "float32", "--out", "run")


def test_a_second_round_with_the_original_as_teacher_moves_back_towards_it(mine):
    common = {"data": "faces", "aligned": True, "precision": "float32", "invented": 0, "keep_best": False}
    first = fp.train("harden", model="mine.onnx", out="first", steps=20, optimiser={"rate": 0.3}, **common)
    again = common | {"model": first.model, "steps": 40, "augment": {"degraded": 0}, "loss": {"power": 0.5}}
    again["optimiser"] = {"rate": 0.1}
    rounds = [fp.train("harden", out=str(at), teacher=one, **again) for at, one in enumerate((None, "mine.onnx"))]
    crops = [fp.read_image(f"people/{person}/0.png") for person in range(16)]
    original, *new = (fp.Recognizer(one, aligned=True) for one in ("mine.onnx", *(trained.model for trained in rounds)))
    alone, taught = (np.abs(one.embed_crops(crops) - original.embed_crops(crops)).mean() for one in new)
    assert taught < 0.8 * alone
    assert [one.name for one in new[1].spec.lineage] == ["mine", "mine-hardened"]
    with pytest.raises(fp.ModelError, match='"mine" was not hardened from "mine-hardened"'):
        fp.train("harden", model="mine.onnx", teacher=first.model, out="never", **common)


def test_the_advice_to_harden_again_names_the_original_as_teacher_and_its_command_runs(mine, cli):
    first = fp.train("harden", model="mine.onnx", data="faces", aligned=True, out="first", steps=2)

    def advised(model):
        audit = fp.audit(fp.Recognizer(model, aligned=True), "people", conditions="underexposure/7")
        commands = [shlex.split(line) for step in audit.summary["next_steps"] for line in step["commands"]]
        return next(words[1:] for words in commands if words[1] == "harden")

    assert "--set" not in advised("mine.onnx")
    words = [word.replace("PHOTOS", "faces").replace("ORIGINAL", "mine.onnx") for word in advised(first.model)]
    cli(*words, "--aligned", "--steps", 2)
    assert Path(load_recipe("hardened/recipe.toml", {}).teacher).samefile("mine.onnx")


def test_a_hardened_model_fails_less_keeps_its_form_and_opens_the_old_gallery(mine, cli):
    original = Path("mine.onnx").read_bytes()
    cli("gallery", "add", "staff.db", "people", "--model", "mine.onnx", "--aligned")
    shutil.copy("people/0/0.png", "faces/also-in-people.png")
    aim = ("--against", "sunglasses", "--steps", 150, "--set", "optimiser.rate=0.03", "--set", "invented=0.2")
    trained = cli(*HARDEN, *aim, "--validate", "people", "--json").json
    assert (trained["images"], trained["steps"]) == (120, 150)
    rows = list(csv.DictReader(Path(trained["results"]).read_text(encoding="utf-8-sig").splitlines()))
    drops = {row["model"]: float(row["similarity_drop"]) for row in rows if row["condition"] == "sunglasses"}
    assert drops["mine-hardened"] < 0.6 * drops["mine"]
    assert "All references are those of mine" in Path(trained["report"]).read_text()
    tested = {row["model"]: float(row["threshold"]) for row in rows}
    shipped = {"mine": fp.Recognizer("mine.onnx"), "mine-hardened": fp.Recognizer(trained["model"])}
    assert tested == pytest.approx({name: model.threshold() for name, model in shipped.items()})

    old, new = onnx.load("mine.onnx").graph, onnx.load(trained["model"]).graph
    assert (new.input, new.output, Path("mine.onnx").read_bytes()) == (old.input, old.output, original)
    hardened = fp.Recognizer(shutil.copy(trained["model"], "moved.onnx"), aligned=True)
    assert (hardened.spec.licence, [one.name for one in hardened.spec.lineage]) == ("MIT", ["mine"])
    assert hardened.threshold(0.01) != fp.Recognizer("mine.onnx").threshold(0.01)
    with fp.Gallery("staff.db", hardened) as gallery:
        assert gallery.identify("people/3/1.png", fpir=0.3)[0].name == "3"
    with pytest.raises(fp.GalleryError):
        fp.Gallery("staff.db", fp.Recognizer("moved.onnx", spec={"channel_order": "bgr"}))

    Path("moved.toml").write_text("mirror = true")
    again = fp.Recognizer(
        fp.train("harden", model="moved.onnx", data="faces", aligned=True, out="again", steps=2).model
    )
    fp.Gallery("staff.db", again).close()
    assert again.spec.mirror


def test_a_model_that_got_worse_is_called_so(mine, cli):
    result = cli(*HARDEN, "--steps", 5, "--set", "optimiser.rate=5", "--set", "keep_best=false")
    assert result.out.startswith("The hardened model is WORSE on unaltered faces")
    assert '<div class="box bad"><b>The hardened model is WORSE' in Path("run/report.html").read_text()
    assert len(list(Path("run/held-out").iterdir())) == 30


def test_a_run_with_attention_resumes_exactly_and_exports_what_it_learnt(mine, monkeypatch):
    settings = {
        "model": "mine.onnx",
        "data": "faces",
        "aligned": True,
        "steps": 6,
        "attention_maps": 3,
        "keep_best": False,
        "precision": "float32",
    }
    fp.train("harden", out="undisturbed", optimiser={"rate": 0.1}, **settings)
    monkeypatch.setattr("faceproof.hardening.targets.map_chunks", pytest.fail)  # it is asked once
    with monkeypatch.context() as patch:
        patch.setattr(
            Learner, "learn", lambda *own, learn=Learner.learn: signal.raise_signal(signal.SIGINT) or learn(*own)
        )
        with pytest.raises(KeyboardInterrupt):
            fp.train("harden", out="run", optimiser={"rate": 0.1}, **settings)
    trained = fp.train("harden", out="run", optimiser={"rate": 0.1}, **settings)
    assert_same("run", "undisturbed")
    assert trained.resumed_from == 1
    assert "Sigmoid" in {node.op_type for node in onnx.load(trained.model).graph.node}
    onnx.checker.check_model(trained.model, full_check=True)


def test_a_placer_learns_to_put_a_patch_back_and_leaves_aligned_faces_alone(recognizer):
    torch.manual_seed(0)
    crops = np.stack([cv2.resize(recognizer.align(one), (48, 48)) for one in (grace(), eileen())])
    placer, batch = PatchAligner(48, 48), torch.from_numpy(crops).repeat(8, 1, 1, 1)
    optimiser = torch.optim.Adam(placer.parameters(), 0.003)
    for step in range(400):
        optimiser.param_groups[0]["lr"] = 0.003 * (1 - step / 400)
        optimiser.zero_grad()
        placer.losses(batch)["loss"].backward()
        optimiser.step()
    mouth = np.full_like(crops[0], 128)
    mouth[12:34, 10:38] = crops[0, 22:44, 10:38]
    shown = torch.from_numpy(np.stack([crops[0], mouth]))
    whole, placed = placer.eval()(shown)
    assert (placed != 128).any(dim=2).nonzero()[0].tolist() == pytest.approx([22, 10], abs=2)
    assert torch.equal(whole, shown[0])

    spec = fp.ModelSpec(size=48, channel_order="bgr", mean=(100, 110, 120), std=(50, 60, 70))
    graph = Graph(["batch", 3, 48, 48], np.float32)
    plain = onnx.load_from_string(graph.serialize("same", {"out": (graph.add("Neg", "input"), ["batch", 3, 48, 48])}))
    network = Network("placed", placer.before(plain, "input", spec).SerializeToString, Engine("onnxruntime"))
    scaled = Model(spec, network).preprocess
    np.testing.assert_allclose(-network(scaled(list(shown.numpy()))), scaled(list(placer(shown).numpy())), atol=1e-5)


def test_a_run_with_a_placer_can_be_started_from_and_hardened_again(mine):
    settings = {"data": "faces", "aligned": True, "steps": 2, "precision": "float32", "keep_best": False}
    own = settings | {"model": "mine.onnx", "placer": True, "augment": {"degradations": "patch"}}
    first = fp.train("harden", out="first", **own)
    assert fp.train("harden", out="second", init="first", **own).figures_before == first.figures
    graphs = [
        onnx.load(one.model).graph for one in (first, fp.train("harden", out="again", model=first.model, **settings))
    ]
    assert graphs[0].initializer != graphs[1].initializer
    assert all(one in graphs[1].initializer for one in graphs[0].initializer if one.name.startswith("faceproof/head"))
    with pytest.raises(fp.UsageError, match="moves patches by itself"):
        fp.train(
            "harden",
            out="refused",
            model="mine.onnx",
            placer=True,
            augment={"degradations": "centred_patch"},
            **settings,
        )


def test_an_oblong_model_is_hardened_on_the_faces_of_its_own_detector_and_keeps_both(mine, monkeypatch):
    write_pooling("oblong.onnx")
    Path("oblong.toml").write_text('detector = "mtcnn-robust"')
    for path in Path("faces").iterdir():
        write_image(path, fp.read_image(path)[:, 8:104].copy())
    detectors, align = set(), Aligner.align
    monkeypatch.setattr(Aligner, "align", lambda own, *a, **k: detectors.add(own.finder.name) or align(own, *a, **k))
    settings = {"steps": 2, "placer": True, "attention_maps": 2, "augment": {"degradations": "patch"}, "workers": 1}
    trained = fp.train("harden", model="oblong.onnx", data="faces", aligned=True, out="run", **settings)
    assert detectors == {"mtcnn-robust"}
    original, hardened = fp.Recognizer("oblong.onnx"), fp.Recognizer(trained.model)
    assert (hardened.spec.size, hardened.spec.detector) == ((112, 96), "mtcnn-robust")
    assert original.embed(grace()) @ hardened.embed(grace()) > 0.99


def test_an_oblong_identity_network_sees_the_centre_of_a_picture(lab):
    recognizer = fp.Recognizer(write_pooling("oblong.onnx"), spec={})
    crop = recognizer.align(grace(), template="arcface")
    Path("oblong.toml").touch()
    picture = torch.from_numpy(crop).permute(2, 0, 1)[None] / 127.5 - 1
    embedding = IdentityNetwork("oblong.onnx", None).embed(picture, TEMPLATES["arcface"].landmarks[None])
    np.testing.assert_allclose(embedding.detach(), recognizer.embed_crops([crop[:, 8:104]]), atol=1e-3)


def test_minutes_end_a_run_with_its_schedule_complete(train, monkeypatch):
    clock, learn = [0.0], Learner.learn

    def taking_a_second(*arguments):
        clock[0] += 1
        return learn(*arguments)

    monkeypatch.setattr(Learner, "learn", taking_a_second)
    monkeypatch.setattr("faceproof.training.loop.time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    trained = train("own.toml", steps=10**6, minutes=0.5, stages=[{"epochs": 1}, {"epochs": 2}])
    rows = list(csv.DictReader(trained.log.read_text(encoding="utf-8-sig").splitlines()))
    assert 28 <= trained.steps <= 30
    assert [int(row["step"]) for row in rows if row["accuracy"]][1] in (9, 10)
    assert float(rows[-1]["rate"]) < 0.02 * max(float(row["rate"]) for row in rows[1:])


@pytest.mark.parametrize("model", ["dlib", "dlib-robust"])
def test_the_built_in_models_load_into_pytorch_unchanged(model, recognizer):
    teacher, network = load_differentiable(model, None, frozen_layers=1)
    student = Student(network, maps=5)
    crop = recognizer.align(grace())
    views = np.stack([crop, crop[:, ::-1]][: 1 + teacher.spec.mirror])
    features = student(torch.from_numpy(views)).mean(dim=0).detach().numpy()
    assert features / np.linalg.norm(features) @ teacher.embed_crops([crop])[0] > 0.999
    student.graph.whiten(student.preprocess(torch.from_numpy(views)))
    assert sum(name.endswith("across") for name in student.state_dict()) == 28  # all convolutions but the first


def test_what_cannot_be_hardened_is_refused_before_training(mine, cli):
    exported(nn.Sequential(nn.Conv2d(3, 4, 8, 8), nn.Flatten(), nn.Linear(64, 10), nn.Softmax(1)), "classes.onnx")
    exported(nn.Sequential(nn.Conv2d(3, 4, 3), nn.Conv2d(4, 4, 3)), "maps.onnx")
    exported(nn.Sequential(iresnet(), nn.Softplus()), "softplus.onnx")
    Path("int8.onnx").write_bytes(built_in_graph(RECOGNIZERS["dlib"].location, RECOGNIZERS["dlib"].sha256, int8=True))
    write_people("few", 3, 4)
    write_bytes("audited/results.csv", b"")
    Path("theirs.toml").write_text('base = "harden"\nmodel = "classes.onnx"')
    assert "is no recogniser" in cli("harden", "--recipe", "theirs.toml", *HARDEN[3:], status=1).err
    for more, status, message in [
        (("--model", "classes.onnx"), 1, "is no recogniser"),
        (("--model", "maps.onnx"), 1, "A recogniser gives one vector"),
        (("--model", "softplus.onnx"), 1, "not supported: Softplus"),
        (("--model", "int8.onnx"), 1, "is quantised"),
        (("--model", "coarse_backbone:Coarse"), 1, "only an ONNX graph"),
        (("--data", "few"), 1, "has 12 faces. At least 40"),
        (("--validate", "faces"), 1, "names nobody"),
        (("--data", "people", "--validate", "people"), 2, "are also in"),
        (("--against", "fog"), 2, 'no condition "fog"'),
        (("--against", "absent.csv"), 1, "absent.csv"),
        (("--out", "."), 1, "is never changed"),
        (("--out", "audited"), 1, "holds an audit"),
        (("--recipe", "theirs.toml", "--set", 'freeze=["stem"]'), 2, "frozen_layers"),
        (("--minutes", "0"), 2, "`minutes`"),
        (("--set", "validation.people=4"), 2, "`validation.people` is 4. Raise it to 5 or more"),
    ]:
        assert message in cli(*HARDEN, *more, status=status).err
        assert not Path("run").exists()


def test_the_fewest_held_out_faces_that_are_allowed_suffice(mine):
    settings = {"data": "faces", "aligned": True, "steps": 1, "validation": {"people": 5}}
    assert fp.train("harden", model="mine.onnx", out="run", **settings).images == 145


def test_the_closing_audit_takes_the_middle_level_of_each_kind_that_is_not_trained_on(monkeypatch):
    monkeypatch.setitem(KINDS, "jpeg", replace(KINDS["jpeg"], levels=(50, 40, 30, 20, 10)))
    recipe = load_recipe("harden", {"augment": {"degradations": "noise/12"}})
    levels = {condition.kind: condition.level for condition in audit_conditions(recipe)}
    assert (levels["jpeg"], levels["noise"]) == (30, 12)


def test_an_audits_results_aim_at_its_worst_conditions(tmp_path):
    (tmp_path / "results.csv").write_text(
        "Model;Condition;Region;Level;Split;FNMR\na;clean;;0;;0,1\na;jpeg;;20;;0,1\na;jpeg;;5;;0,3\na;noise;;10;;0,11\n"
        "a;yaw;left;90;;1\na;word;eyes;0,5;;70%\na;noise;;10;sex;0,9\na;square;r1c1;0,25;;0,9\nb;noise;;10;;1\n"
    )
    assert worst_conditions(read_results(tmp_path), "it") == [
        {"kind": "word", "level": 0.5, "weight": 0.6},
        {"kind": "jpeg", "level": {"uniform": (5, 20)}, "weight": 0.2},
    ]


def test_a_black_border_takes_the_nearest_colours_and_black_inside_the_face_stays():
    crop = np.broadcast_to(np.arange(1, 21, dtype=np.uint8)[None, :, None], (20, 20, 3)).copy()
    crop[10:12, 8:10] = 0
    assert np.array_equal(without_border(crop), crop)
    bordered = crop.copy()
    bordered[:4] = 0
    assert np.array_equal(without_border(bordered), crop)
    assert not without_border(np.zeros_like(crop)).any()
