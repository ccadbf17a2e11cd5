"""The demo's steps, through the public API alone."""

from importlib.resources import files
from pathlib import Path
from typing import Any

import pyoxigraph as ox

from kgplugin.progress import OnProgress
from kgplugin.workspace import Workspace

NAMESPACE = "https://example.org/world/"
QUERY = f"""\
PREFIX : <{NAMESPACE}>
SELECT ?capital WHERE {{ ?country :language :Spanish ; :capital ?capital }}"""

_WRITTEN = """
PREFIX rdf: <http://www.w3.org/1999/02/22-rdf-syntax-ns#>
SELECT ?head ?relation ?tail ?score WHERE { GRAPH <urn:kgplugin:predictions> {
    ?link rdf:subject ?head ; rdf:predicate ?relation ; rdf:object ?tail ;
        <urn:kgplugin:score> ?score
} } ORDER BY DESC(?score)"""


def _statements(name: str) -> list[ox.Quad]:
    return list(ox.parse(files(__package__).joinpath(name).read_bytes(), ox.RdfFormat.TURTLE))


def _predictions_in(store: Path) -> list[dict[str, Any]]:
    solutions: Any = ox.Store(store).query(_WRITTEN)
    return [
        {
            "head": head.value,
            "relation": relation.value,
            "tail": tail.value,
            "score": float(score.value),
        }
        for head, relation, tail, score in solutions
    ]


def run(folder: Path, on_progress: OnProgress) -> dict[str, Any]:
    store, workspace = folder / "store", Workspace(folder / "workspace", on_progress)
    folder.mkdir(parents=True, exist_ok=True)
    ox.Store(store).extend(_statements("world.ttl"))
    left_out = [[str(term)[1:-1] for term in quad.triple] for quad in _statements("left_out.ttl")]
    steps: dict[str, Any] = {"left_out": left_out, "sync": workspace.sync(f"oxigraph:{store}")}
    steps["stored"] = workspace.query(QUERY, top=0)
    steps["train"] = workspace.train()
    steps["evaluate"] = workspace.evaluate()
    steps["query"] = workspace.query(QUERY, top=4)
    steps["write"] = workspace.write(relation="language", min_score=0.4)
    steps["in_store"] = _predictions_in(store)
    steps["resync"] = workspace.sync(f"oxigraph:{store}")
    steps["undo"] = workspace.undo(steps["write"]["run"])
    return steps
