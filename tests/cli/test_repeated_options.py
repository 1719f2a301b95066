import csv

import pytest

from tests.support.models import write_onnx
from tests.support.people import write_people


@pytest.mark.slow
def test_evaluate_runs_every_model_and_tells_those_of_one_name_apart(here, cli):
    write_people("people", spread=90)
    models = []
    for seed, folder in enumerate("ab"):
        (here / folder).mkdir()
        models.append(write_onnx(here / folder / "m.onnx", seed=seed, metadata="size = 112"))
    alone = [cli("evaluate", "people", "--aligned", "--model", model, "--json").json["threshold"] for model in models]
    both = cli("evaluate", "people", "--aligned", "--model", models[0], "--model", models[1], "--out", "out", "--json")
    assert alone[0] != alone[1]
    assert [(line["model"], line["threshold"]) for line in both.lines] == [("m (1)", alone[0]), ("m (2)", alone[1])]
    with (here / "out/roc.csv").open(encoding="utf-8") as file:
        assert {row["model"] for row in csv.DictReader(file)} == {"m (1)", "m (2)"}
    header, _, eer, *_ = cli("evaluate", "people", "--aligned", "--model", models[0], "--model", models[1]).out.split(
        "\n"
    )
    assert header.endswith("m (2)")
    assert eer.split() == ["people", "EER", *(f"{line['eer']:.2%}" for line in both.lines)]


def test_a_repeated_option_that_takes_one_value_is_pointed_out(here, cli):
    run = cli("verify", "grace.png", "eileen.png", "--fmr", "0.1", "--fmr", "0.01", "--json")
    assert run.json["fmr"] == 0.01
    assert '--fmr takes one value, so only the last is used: "0.01"' in run.err
