"""Choosing the graph: each choice gives the hash of a file that held only what was chosen."""

import pytest

from helpers import read, triples_of
from kgplugin import Error, Workspace

PREFIXES = "@prefix : <urn:x:> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .\n"
PARTS = {
    "people": ":ann a :Person ; :knows :bob . :bob a :Person .",
    "films": ":up a :Film .",
    "likes": ":ann :likes :up .",
    "logs": ":entry :about :bob .",
    "names": ':ann :name "Ann" .',
    "schema": ":Person rdfs:subClassOf :Agent .",
    "blank": ':bob :address [ :city "Rome" ] .',
}
RATINGS = "head,relation,tail,stars,on,seen\na,RATED,x,5,2024-05-01,TRUE\na,RATED,y,1,2023-01-01,false\nb,RATED,x,,,\nb,KNOWS,a,,,\nb,RATED,y,10,2024-01-01,\n"


@pytest.mark.parametrize(
    ("options", "without"),
    [
        ({"exclude_relation": ["x:about", "urn:x:likes"]}, {"logs", "likes"}),
        ({"include_relation": ["x:knows", "x:likes", "x:address"]}, {"logs", "schema"}),
        ({"exclude_type": "x:Film"}, {"films", "likes"}),
        ({"include_type": "x:Person"}, {"films", "likes", "logs", "schema", "blank"}),
        ({"skip": ["schema", "blank-nodes", "literals"]}, {"schema", "blank", "names"}),
    ],
)
def test_a_choice_gives_the_smaller_files_hash(save, options, without):
    pulled = read(save("all.ttl", PREFIXES + "\n".join(PARTS.values())), **options)
    smaller = save(
        "part.ttl",
        PREFIXES + "\n".join(text for name, text in PARTS.items() if name not in without),
    )
    assert pulled.graph.hash == read(smaller).graph.hash
    assert pulled.skipped


def test_by_default_schema_blank_nodes_and_literals_are_kept_and_counted(ws, save):
    report = ws.sync(save("all.ttl", PREFIXES + "\n".join(PARTS.values())))
    assert [report[key] for key in ("schema_triples", "blank_nodes", "literals", "skipped")] == [
        1,
        1,
        2,
        {},
    ]


def test_graphs_of_a_file_and_a_predicate_that_gives_types(save):
    quads = save(
        "all.trig", PREFIXES + ':g { :a :P31 :Cat ; :r :b } :h { :b :r :c } :c :r "x <urn:x:g>" .'
    )
    typed = read(save("part.ttl", PREFIXES + ":a a :Cat ; :r :b ."))
    assert (
        read(quads, include_graph="urn:x:g", type_predicate="x:P31").graph.hash == typed.graph.hash
    )
    assert triples_of(read(quads, exclude_graph=["urn:x:g", "default"]).graph) == {
        ("urn:x:b", "urn:x:r", "urn:x:c")
    }


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("stars >= 4", "ax bx ba by"),
        ("RATED.stars>=4", "ax ba by"),
        (["RATED.stars > 1", "on < 2024-02-01"], "ba by"),
        ("RATED.seen = true", "ax ba"),
        ("stars != 'five stars'", "ax ay bx ba by"),
    ],
)
def test_a_condition_on_edges(save, where, kept):
    assert {
        h + t for h, _, t in triples_of(read(save("r.csv", RATINGS), where=where).graph)
    } == set(kept.split())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "strs > 3"}, "Did you mean 'stars'"),
        ({"where": "KNOWS.stars > 3"}, "No edge that"),
        ({"where": "seen > 3"}, "cannot compare"),
        ({"where": "stars > 3 AND on > 1"}, "one value"),
        ({"exclude_relation": "RATD"}, "Did you mean 'RATED'"),
        ({"include_relation": "KNOWS", "exclude_relation": "KNOWS"}, "no links"),
        ({"query": "MATCH (a) RETURN a"}, "fits none of the sources"),
        ({"include_graph": "urn:g"}, "No source has the graph"),
    ],
)
def test_a_choice_that_cannot_be_meant_is_refused(save, options, message):
    with pytest.raises(Error, match=message):
        read(save("r.csv", RATINGS), **options)


def test_flags_and_yaml_agree_and_a_repeated_sync_keeps_the_choice(cli, save, tmp_path):
    file = save("r.csv", RATINGS)
    chosen = cli.json("sync", file, "--where", "RATED.stars >= 4", "--exclude-relation", "KNOWS")
    assert (chosen["triples"], cli.json("sync")["changed"]) == (2, False)
    job = save(
        "job.yaml",
        "sync:\n  sources: r.csv\n  where: RATED.stars >= 4\n  exclude-relation: [KNOWS]\ntrain: false\nevaluate: false\n",
    )
    assert Workspace(tmp_path / "other").run(job)["sync"]["hash"] == chosen["hash"]


def test_an_embedded_store_takes_a_query(world, world_store):
    query = "PREFIX : <https://example.org/world/> SELECT ?city (:in AS ?r) ?region { ?c :capital ?city ; :region ?region }"
    assert world.sync(query=query)["triples_by_relation"] == {"https://example.org/world/in": 63}
