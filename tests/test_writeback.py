"""Write-back to files and to Oxigraph."""

import csv
import gzip
import json
import urllib.request

import pyoxigraph as ox
import pytest

from helpers import WORLD, contents, read, tsv
from kgplugin import Error, SourceError, UnknownNameError, UsageError
from kgplugin_connectors.rdf.oxigraph import Embedded
from local_servers import server

PREDICTIONS, MATERIALIZED = (
    ox.NamedNode(f"urn:kgplugin:{name}") for name in ("predictions", "materialized")
)
SOME = {"relation": "language", "min_score": 0, "top": 1}


def dump(folder):
    store = ox.Store(folder)
    return set(store), set(store.named_graphs())


def links(rows):
    return {(row["head"], row["relation"], row["tail"]) for row in rows}


def described(folder):
    solutions = ox.Store(folder).query(
        """PREFIX rdf: <http://www.w3.org/1999/02/22-rdf-syntax-ns#>
        SELECT ?s ?p ?o { GRAPH <urn:kgplugin:predictions> {
            [] a <urn:kgplugin:Prediction> ; rdf:subject ?s ; rdf:predicate ?p ; rdf:object ?o } }"""
    )
    return {tuple(term.value for term in row) for row in solutions}


@pytest.mark.parametrize("materialize", [False, True])
def test_write_sync_and_undo_in_oxigraph(world, world_store, materialize):
    before, hash_before = dump(world_store), world.info()["hash"]
    proposed = world.write(**SOME, dry_run=True)
    assert dump(world_store) == before
    report = world.write(**SOME, materialize=materialize)
    assert report["written"] == len(proposed) > 50
    assert described(world_store) == links(proposed)
    added = dump(world_store)[0] - before[0]
    assert {quad.graph_name for quad in added} == {PREDICTIONS, *[MATERIALIZED] * materialize}
    repeat = world.write(**SOME, materialize=materialize)
    assert (repeat["written"], world.undo(repeat["run"])["removed"]) == (0, 0)
    resynced = world.sync(f"oxigraph:{world_store}")
    assert resynced["hash"] == hash_before
    assert resynced["skipped"] == {"predictions that kgplugin wrote": len(added)}
    assert world.undo(report["run"])["removed"] == report["written"]
    assert dump(world_store) == before
    assert world.undo(report["run"])["removed"] == 0


def test_a_link_that_became_a_fact_is_read_kept_and_not_written(world, world_store):
    first, second = (
        ox.Quad(*map(ox.NamedNode, link))
        for link in sorted(links(world.write(**SOME, dry_run=True)))[:2]
    )
    triples = world.info()["triples"]
    ox.Store(world_store).add(first)
    assert tuple(term.value for term in first.triple) not in links(
        world.write(**SOME, dry_run=True)
    )
    report = world.write(**SOME, materialize=True)
    assert report["skipped"] == 1
    ox.Store(world_store).add(second)
    assert world.sync(f"oxigraph:{world_store}")["triples"] == triples + 2
    world.undo(report["run"])
    assert {first, second} <= dump(world_store)[0]


def test_a_retrained_model_replaces_its_stale_links_and_undo_restores_them(world, world_store):
    original = dump(world_store)
    first = world.write(**SOME)
    other = world.write(relation="borders", min_score=0, top=1)
    before, borders = (
        dump(world_store),
        {link for link in described(world_store) if "borders" in link[1]},
    )
    world.train(seed=5, epochs=2, dim=8)
    preview = world.write(**SOME, dry_run=True)
    second = world.write(**SOME)
    assert second["replaced"] == second["written"] > 0
    assert f"remove {second['replaced']} stale" in preview.notes[0]
    assert described(world_store) == links(preview) | borders
    assert world.undo(second["run"])["restored"] == second["replaced"]
    assert dump(world_store) == before
    third = world.write(**SOME)
    for report in (first, other, third):  # the oldest first: nothing of it may come back
        world.undo(report["run"])
    assert dump(world_store) == original


@pytest.mark.parametrize("then", ["undo", "resume"])
def test_an_interrupted_write_can_be_undone_or_resumed(world, world_store, monkeypatch, then):
    before, update, calls = dump(world_store), Embedded.update, []

    def interrupted(self, text):
        if calls.append(text) or len(calls) > 1:
            raise KeyboardInterrupt
        update(self, text)

    with monkeypatch.context() as faults, pytest.raises(Error, match="kgplugin undo") as failure:  # noqa: PT012
        faults.setattr(Embedded, "update", interrupted)
        world.write(**SOME | {"top": 3})
    run, written = str(failure.value).split()[-1], len(described(world_store))
    assert [(row["run"], row["finished"]) for row in world.runs()] == [(run, False)]
    if then == "resume":
        report = world.write(**SOME | {"top": 3})
        assert (report["run"], report["skipped"]) == (run, 0)
        assert (written := len(described(world_store))) == report["written"] > 150
    assert world.undo(run)["removed"] == written > 0
    assert dump(world_store) == before


def test_a_rejected_link_never_comes_back_until_it_is_cleared(world, world_store, cli):
    query = "MATCH ({id: 'Colombia'})-[:language]->(l) RETURN l"
    link = ("Colombia", "language", world.predict("Colombia", "language")[0]["tail"])
    ids = (WORLD + "Colombia", WORLD + "language", link[2])
    world.write(**SOME, materialize=True)
    assert (
        cli.json("reject", "--head", link[0], "--relation", link[1], "--tail", link[2])["removed"]
        == 1
    )
    assert ids not in described(world_store)
    assert list(ox.Store(world_store).quads_for_pattern(*map(ox.NamedNode, ids), None)) == []
    world.train("distmult", dim=8, epochs=3)
    world.sync()
    for model in ("auto", "distmult"):
        assert ids not in links(world.write(**SOME | {"top": 99}, model=model, dry_run=True))
        assert len(links(world.predict("Colombia", "language", model=model)) - {ids}) == 10
        assert ids not in links(world.predict(None, *link[1:], top=99, model=model))
        assert link[2] not in [row["l"] for row in world.query(query, top=99, model=model)]
    assert links(world.reject()) == {ids}
    assert cli.json("reject", "--clear")["cleared"] == 1
    assert ids in links(world.predict("Colombia", "language"))
    with pytest.raises(UsageError, match="stored fact"):
        world.reject("Peru", "language", "Spanish")


def test_undo_does_not_restore_a_link_rejected_since(world, world_store):
    world.write(**SOME)
    before = described(world_store)
    world.train("complex", name="auto", epochs=1, dim=8)
    second = world.write(**SOME)
    world.reject(*(replaced := min(before - described(world_store))))
    world.undo(second["run"])
    assert described(world_store) == before - {replaced}


def test_types_choose_the_links_to_write(world):
    rows = world.write(min_score=0, top=1, type="Language", dry_run=True)
    assert links(rows) == links(world.write(**SOME, dry_run=True)) != set()


@pytest.mark.parametrize("ending", ["tsv", "csv", "nt", "nq", "ttl", "trig", "rdf", "jsonld"])
def test_links_go_to_a_file_that_sync_ignores_and_undo_removes(world, world_file, tmp_path, ending):
    target = tmp_path / f"links.{ending}"
    first, second = (
        world.write(**SOME, to=target),
        world.write(relation="borders", min_score=0, to=target),
    )
    assert world.write(**SOME, to=target)["written"] == 0
    assert read(world_file, target).graph.hash == world.info()["hash"]
    assert world.undo(first["run"])["removed"] == first["written"] > 0
    assert world.undo(second["run"])["removed"] == second["written"] > 0
    assert not target.exists()


def test_files_that_are_not_ours_are_never_changed(world, world_file, save):
    before = contents(world.path)
    with pytest.raises(UsageError, match="--to"):
        world.write(**SOME)
    with pytest.raises(UsageError, match="input file"):
        world.write(**SOME, to=world_file)
    for name, content in (
        ("mine.csv", "a,r,b\n"),
        ("mine.nt", "<a:a> <a:r> <a:b> .\n"),
        ("notes.ttl", "# mine\n"),
    ):
        file = save(name, content)
        with pytest.raises(SourceError, match="left as it is"):
            world.write(**SOME, to=file)
        assert file.read_text() == content
    with pytest.raises(UnknownNameError, match="no run"):
        world.undo("../..")
    assert contents(world.path) == before


def test_ids_stay_text_in_a_spreadsheet(ws, save, tmp_path):
    ws.sync(save("g.tsv", tsv((f"=f({n % 4})", "@r", f"'-{n}") for n in range(12))))
    ws.train(epochs=1, dim=8)
    report = ws.write(min_score=0, to=tmp_path / "links.csv")
    rows = list(csv.reader((tmp_path / "links.csv").read_text().splitlines()))[1:]
    assert {cell[0] for row in rows for cell in row[:3]} == {"'"}
    assert report["written"] == len(rows) > 0
    assert ws.write(min_score=0, to=tmp_path / "links.csv")["written"] == 0
    with pytest.raises(SourceError, match="not all IRIs"):
        ws.write(min_score=0, to=tmp_path / "links.ttl")


def test_a_missing_store_is_not_created(ws, tmp_path):
    with pytest.raises(SourceError, match="no Oxigraph store"):
        ws.sync(f"oxigraph:{tmp_path / 'typo'}")
    assert list(tmp_path.iterdir()) == []


def post(port, path, body, kind):
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}/{path}", body, {"Content-Type": kind}
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return response.read()


def select(port, text):
    return json.loads(post(port, "query", text.encode(), "application/sparql-query"))["results"][
        "bindings"
    ]


def test_a_servers_store_is_locked_while_it_runs_and_shows_our_links_after(
    world, world_file, tmp_path
):
    folder = tmp_path / "served"
    with server("oxigraph", folder, "Listening") as port:
        post(port, "store?default", world_file.read_bytes(), "text/turtle")
        with pytest.raises(SourceError, match="Stop the server"):
            world.sync(f"oxigraph:{folder}")
    world.sync(f"oxigraph:{folder}")
    written = world.write(**SOME)["written"]
    with server("oxigraph", folder, "Listening") as port:
        assert (
            len(select(port, "SELECT * { GRAPH ?g { ?link <urn:kgplugin:score> ?s } }")) == written
        )
        assert select(port, f"SELECT * {{ <{WORLD}Colombia> <{WORLD}language> ?o }}") == []


@pytest.mark.slow
def test_the_main_job_on_the_music_graph(cli, data, tmp_path):
    folder = tmp_path / "music"
    ox.Store(folder).load(
        gzip.decompress((data / "rdf/music.ttl.gz").read_bytes()), ox.RdfFormat.TURTLE
    )
    before, synced = dump(folder), cli.json("sync", f"oxigraph:{folder}")
    assert (
        synced["triples"] + synced["literals"] + sum(synced["entities_by_type"].values()) == 41_099
    )
    cli("train", "--epochs", 10, "--dim", 128)
    assert cli.json("evaluate")["mrr"] > 0.15
    text = """PREFIX : <http://stardog.com/tutorial/>
        SELECT ?song ?name { ?album :artist :The_Beatles ; :track ?song . ?song :name ?name }"""
    rows = cli.json("query", text)
    expected = sorted((row[0].value, row[1].value) for row in ox.Store(folder).query(text))
    assert sorted((row["song"], row["name"]) for row in rows[:-10]) == expected
    assert all(row["_predicted"] and 0 < row["_score"] < 1 for row in rows[-10:])
    report = cli.json("write", "--min-score", 0.02)
    assert len(described(folder)) == report["written"] > 0
    assert cli.json("sync", f"oxigraph:{folder}")["hash"] == synced["hash"]
    assert cli.json("undo", report["run"])["removed"] == report["written"]
    assert dump(folder) == before
