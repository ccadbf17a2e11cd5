"""Every kind of model, and a user's own."""

import subprocess
import sys

import numpy as np
import pytest
import torch

import kgplugin
from formulas import slow_scores
from helpers import tsv
from kgplugin import UsageError, Workspace
from kgplugin.models.catalogue import BUILT_IN
from kgplugin.models.embedding import Embedding
from kgplugin.models.scorers import SCORERS, asking
from kgplugin.storage.home import Home

RNG = np.random.default_rng(0)
TRIPLES = [
    (f"e{h}", f"r{r}", f"e{(h + 1 + r + n) % 12}")
    for h in range(12)
    for r in range(3)
    for n in RNG.integers(3, size=2)
]
TWO_HOPS = "SELECT DISTINCT ?y WHERE { <e0> <r0> ?x . ?x <r1> ?y }"
VARIANTS = [
    *((kind, {"norm": 1}) for kind, scorer in SCORERS.items() if "norm" in scorer.settings()),
    ("kg2e", {"similarity": "likelihood"}),
    ("transr", {"radius": 0.2}),
    *(("distmultliteral", {"scorer": scorer}) for scorer in ("conve", "transr", "mure")),
]
QUICK = {"kgtransformer": {"width": 8, "warm": 1}, "cbgnn": {"bases": 2}}


@pytest.fixture
def small(ws, save):
    ws.sync(save("links.tsv", tsv(TRIPLES)))
    return ws


@pytest.mark.parametrize(
    ("kind", "settings"), [*((k, QUICK.get(k, {})) for k in BUILT_IN), *VARIANTS], ids=str
)
def test_a_kind_equals_its_formula_survives_saving_and_answers_a_query(
    small, kind, settings, monkeypatch
):
    """The formulas of the layers of graph and query networks have tests of their own."""
    trained, commit = [], Home.commit_model
    monkeypatch.setattr(
        Home, "commit_model", lambda *given: (trained.append(given[2]), commit(*given))
    )
    monkeypatch.setattr(asking, "_IN_CACHE", 50)  # several chunks along both axes
    small.train(kind, settings=settings, **({} if kind == "rules" else {"dim": 8, "epochs": 2}))
    fresh = Workspace(small.path)
    before, after = (model.bind(fresh.graph) for model in (trained[0], fresh._home.load(kind)))
    entities, directed = np.array([3, 0, 3, 7, 11, 5, 2]), np.array([4, 1, 4, 4, 0, 4, 4])
    scores = after.predictor.scores(entities, directed)
    assert scores == pytest.approx(before.predictor.scores(entities, directed), abs=1e-6)

    if isinstance(model := after.predictor, Embedding):
        formula = trained[0].card["settings"].get("scorer") or trained[0].card["settings"]["kind"]
        slow = [
            slow_scores(formula, model, *question)
            for question in zip(entities, directed, strict=True)
        ]
        assert scores == pytest.approx(np.array(slow), abs=2e-3, rel=1e-4)
    if kind not in ("auto", "rules"):  # which score a shortlist
        rows = np.flatnonzero(directed == 4)
        paired = after.predictor.paired(entities[rows], 4, rows)
        assert paired == pytest.approx(scores[rows, rows], abs=2e-3, rel=1e-4)

    rows, stored = fresh.query(TWO_HOPS, top=3), fresh.query(TWO_HOPS, top=0)
    assert [row["y"] for row in rows if not row["_predicted"]] == [row["y"] for row in stored]
    assert len(rows) == len(stored) + 3
    assert all(0 < row["_score"] < 1 for row in rows[len(stored) :])


@pytest.mark.parametrize("kind", ["boxe", "convkb", "transr"])
def test_scoring_each_pair_holds_little_at_a_time(kind, monkeypatch):
    scorer, largest = SCORERS[kind](64), []
    tables = (
        RNG.random((n, w), np.float32) for n, w in ((20_000, 64), (2, scorer.relation_width()))
    )
    compare, model = scorer.compare, Embedding(scorer, *tables, None, None)

    def watched(queries, keys):
        largest.append(queries.shape[:-1].numel() * keys.shape[-2] * scorer.pair_width(keys))
        return compare(queries, keys)

    monkeypatch.setattr(scorer, "compare", watched)
    assert model.scores(np.arange(6), np.zeros(6, int)).shape == (6, 20_000)
    assert len(largest) > 1
    assert max(largest) <= asking._IN_CACHE


def test_the_kinds_are_listed_without_a_graph(cli):
    rows = {row["kind"]: row for row in cli.json("models", "--kinds")}
    assert rows.keys() >= set(BUILT_IN)
    assert all(row["about"] and row["family"] for row in rows.values())
    assert rows["transr"]["settings"] == ["norm", "relation_dim", "radius"]
    assert "Dettmers" in cli("models", "--kinds").stdout


OWN = '''
import kgplugin


class Gated(kgplugin.Scorer):
    """A gate, then a shift."""

    gain: float = 2

    def relation_width(self):
        return 2 * self.dim

    def query(self, head, relation):
        gate, shift = relation.chunk(2, dim=-1)
        return self.gain * gate.sigmoid() * head + shift
'''


def test_a_scorer_of_ones_own_is_trained_queried_and_written_back(small, tmp_path, monkeypatch):
    monkeypatch.setitem(SCORERS, "gated", None)
    exec(OWN, scope := {"__name__": "mine"})
    kgplugin.register("gated")(scope["Gated"])
    assert small.train("gated", dim=8, epochs=3, settings={"gain": 3})["settings"]["scoring"] == {
        "gain": 3
    }
    assert small.query(TWO_HOPS, top=2)[-1]["_predicted"]
    assert small.write(to=tmp_path / "out.tsv", min_score=0, top=1)["written"]
    assert {"kind": "gated", "family": "your own"}.items() <= small.models(kinds=True)[
        len(BUILT_IN)
    ].items()
    del SCORERS["gated"]
    with pytest.raises(UsageError, match="import its module first"):
        Workspace(small.path).predict("e0", "r0")
    SCORERS["gated"] = None
    with pytest.raises(UsageError, match="kgplugin's own"):
        kgplugin.register("complex")(scope["Gated"])


def test_a_scorer_comes_by_entry_point(small, save, tmp_path):
    save("site/mine.py", OWN)
    save("site/mine-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: mine\nVersion: 1.0\n")
    save(
        "site/mine-1.0.dist-info/entry_points.txt",
        "[kgplugin.scorers]\ngated = mine:Gated\nbroken = nowhere:X\n",
    )
    script = "import kgplugin, sys; ws = kgplugin.Workspace(sys.argv[1]); ws.models(kinds=True); ws.train('gated', dim=8, epochs=1); print(len(ws.predict('e0', 'r0', top=2)))"
    done = subprocess.run(
        [sys.executable, "-c", script, small.path],
        cwd=tmp_path / "site",
        capture_output=True,
        text=True,
    )
    assert done.stdout == "2\n", done.stderr


def test_training_leaves_the_callers_random_numbers_alone(small):
    torch.manual_seed(1)
    expected = torch.rand(1)
    torch.manual_seed(1)
    small.train("conve", dim=8, epochs=1)
    small.predict("e0", "r0")
    assert torch.rand(1) == expected


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("query = lambda self, h, r: (h * r)[..., 1:]", r"queries of shape \[3, 7\]"),
        ("query = lambda self, h, r: None", "must return a tensor"),
        ("query = lambda self, h, r: (h * r).detach()", "no gradient"),
        ("layers = lambda self: []", "cannot be built"),
        ("gain: float", "no default for gain"),
        ("margin: float = 1", "Rename it"),
        (
            "def __init__(self, dim): super().__init__(dim); self.mix = torch.nn.Linear(dim, dim)",
            "return it from layers",
        ),
    ],
)
def test_a_mistake_in_ones_own_scorer_is_named(small, body, message, monkeypatch):
    scope = {"__name__": "mine", "kgplugin": kgplugin, "torch": torch}
    exec(f"class Own(kgplugin.Scorer):\n query = lambda self, h, r: h * r\n {body}", scope)
    monkeypatch.setitem(SCORERS, "own", scope["Own"])
    with pytest.raises(UsageError, match=message):
        small.train("own", dim=8)


def test_a_scorer_that_has_changed_asks_for_training(small, monkeypatch):
    class Own(kgplugin.Scorer):
        compare = kgplugin.euclidean
        rate: float = 0.05

        def query(self, head, relation):
            return head + relation

    monkeypatch.setitem(SCORERS, "own", Own)
    assert small.train("own", dim=8, epochs=1, settings={"rate": 0.5})["settings"]["rate"] == 0.5
    Own.layers = lambda self: torch.nn.Linear(2, 2)
    with pytest.raises(kgplugin.WorkspaceError, match="Train it again"):
        Workspace(small.path).predict("e0", "r0")


def test_an_update_checks_the_options_of_the_models_own_kind(small):
    small.train("quate", dim=8, epochs=1)
    with pytest.raises(UsageError, match="a multiple of 4"):
        small.train(name="quate", update=True, dim=6)
    assert (
        "--set is not" in small.train(name="quate", update=True, settings={"n3": 0.5})["notes"][-1]
    )
