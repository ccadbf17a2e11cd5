"""Each archive holds a workspace that a release wrote, and what that release answered from it."""

import json
import tarfile
from pathlib import Path

import pytest

from kgplugin import Workspace


@pytest.fixture(
    params=sorted((Path(__file__).parent / "released").glob("*.tar.xz")), ids=lambda p: p.name
)
def released(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    return Workspace(tmp_path / "workspace"), json.loads((tmp_path / "expected.json").read_text())


def test_its_graph_and_models_answer_as_they_did(released):
    ws, expected = released
    assert ws.info()["hash"] == expected["hash"]
    assert [row["model"] for row in ws.models()] == list(expected["models"])
    for name, then in expected["models"].items():
        assert ws.evaluate(name)["mrr"] == pytest.approx(then["mrr"], abs=5e-3)
        rows = ws.predict("Peru", "language", model=name, top=5)
        each = [ws.predict("Peru", "language", r["tail"], model=name)[0] for r in then["predict"]]
        for found in (rows, each):  # by score, since rounding may swap answers that tie
            assert [row["score"] for row in found] == pytest.approx(
                [row["score"] for row in then["predict"]], rel=1e-3
            )


def test_its_query_models_and_lessons_answer_as_they_did(released):
    ws, expected = released
    assert ws.query("MATCH ({id: 'Peru'})-[:capital]->(c) RETURN c", top=1)[0]["_score"] == 1
    for then in expected.get("queries", []):
        rows = ws.query(then["text"], model=then["model"], top=3)
        assert [row["_score"] for row in rows] == pytest.approx(then["scores"], rel=1e-3)
    for question, answer in expected.get("questions", {}).items():
        assert ws.ask(question, top=0)[0]["answer"] == answer


def test_its_runs_can_be_undone(released, tmp_path):
    ws, _ = released
    (record,) = ws.path.glob("runs/*/run.json")
    run = json.loads(record.read_text())
    run["target"]["location"] = str(tmp_path / "links.tsv")
    record.write_text(json.dumps(run))
    written = len((tmp_path / "links.tsv").read_text().splitlines()) - 1
    assert ws.undo(run["id"])["removed"] == written > 0


def test_it_takes_a_new_model_beside_the_old(released):
    ws, expected = released
    ws.train("distmult", dim=8, epochs=1)
    assert [row["model"] for row in ws.models()] == [*expected["models"], "distmult"]
    assert ws.predict("Peru", "language").model == "auto"
