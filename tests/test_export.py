"""Vectors on their way out, and results in a notebook."""

from pathlib import Path

import nbformat
import numpy as np
import pyarrow.parquet as pq
import pytest
from nbclient import NotebookClient

from helpers import eventually
from kgplugin import Report, Rows, UsageError


def test_each_format_has_the_models_vectors_with_their_ids(world, cli, tmp_path):
    table, ids = world._home.load("auto").serving.embedding.entity_table, world.graph.entities.all
    assert cli.json("models", "export", "--to", tmp_path / "v.parquet")["exported"] == len(ids)
    parquet = pq.read_table(tmp_path / "v.parquet").to_pydict()
    assert (parquet["id"], parquet["vector"]) == (ids, table.tolist())
    cli("models", "export", "auto", "--to", tmp_path / "v.npz")
    arrays = np.load(tmp_path / "v.npz")
    assert (arrays["ids"].tolist(), arrays["vectors"].tolist()) == (ids, table.tolist())
    labels = Path(world.export(tmp_path / "v.tsv")["metadata"]).read_text().splitlines()
    assert [line.split("\t")[0] for line in labels] == ["id", *ids]
    assert np.loadtxt(tmp_path / "v.tsv") == pytest.approx(table)
    world.write(to=tmp_path / "links.tsv", min_score=0.1)
    with pytest.raises(UsageError, match="left as it is"):
        world.export(tmp_path / "links.tsv")
    assert all(world.export(tmp_path / name) for name in ("v.tsv", "v.npz", "v.parquet"))
    assert world.export(tmp_path / "r.npz", relations=True)["dim"] == 128
    assert np.load(tmp_path / "r.npz")["ids"].tolist() == world.graph.relations.all


def test_export_refuses_with_a_remedy(ws, save, cli):
    ws.sync(source := save("links.tsv", "a\tr\tb\nb\tr\tc\n"))
    ws.train("rules")
    for target, message in (
        (source, "input file"),
        (source.with_suffix(".csv"), ".parquet"),
        (source.with_suffix(".npz"), "no vector"),
    ):
        with pytest.raises(UsageError, match=message):
            ws.export(target)
    assert "--to" in cli("models", "export", status=2).stderr


def test_vectors_on_nodes_serve_an_index_and_are_not_synced(ws, neo4j):
    neo4j.run(
        "UNWIND range(0, 19) AS n MERGE (a:Thing {id: n}) MERGE (b:Thing {id: (n + 1) % 20}) CREATE (a)-[:NEXT]->(b)"
    )
    before = ws.sync(neo4j.url)["hash"]
    ws.train("complex", name="my-model", dim=8, epochs=3)
    report = ws.export(neo4j.url)
    assert (report["exported"], report["property"]) == (20, "_kg_vector_my_model")
    neo4j.run(
        report["notes"][0]
        .partition(": ")[2]
        .replace("INDEX", "INDEX near")
        .replace("Label", "Thing")
    )
    try:
        eventually(lambda: neo4j.run("SHOW VECTOR INDEXES YIELD state") == [["ONLINE"]])
        near = neo4j.run(
            "MATCH (a:Thing {id: 3}) CALL db.index.vector.queryNodes('near', 2, a._kg_vector_my_model) YIELD node RETURN node.id"
        )
    finally:
        neo4j.run("DROP INDEX near")
    assert [f"Thing:{id_}" for (id_,) in near] == ["Thing:3", ws.similar("Thing:3")[0]["entity"]]
    assert ws.sync()["hash"] == before


def test_a_notebook_shows_tables_in_which_text_stays_text():
    rows = Rows([{"<b>": "<script>$x$", "score": 0.123456}] * 60, ["<b>", "score"], notes=["<i>"])
    page = Report(rows=rows, more={"<u>": ["<s>"]})._repr_html_()
    assert not any(tag in page for tag in ("<b>", "<script>", "<i>", "<u>", "<s>", "$x$"))
    assert (page.count("0.1235"), "10 more rows" in page) == (50, True)


@pytest.mark.slow
def test_the_example_notebook_runs(tmp_path):
    notebook = nbformat.read(Path(__file__).parents[1] / "docs/tour.ipynb", as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("<table>" in output.get("data", {}).get("text/html", "") for output in outputs) >= 5
    assert (tmp_path / "vectors.parquet").exists()
