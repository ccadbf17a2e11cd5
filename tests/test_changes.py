"""A graph that changes: what `sync` reports, older models, updates and rollbacks."""

import gzip

import pyoxigraph as ox
import pytest

from helpers import WORLD, tsv
from kgplugin import UsageError, Workspace


def edited(save, world_file, without=(), more=""):
    kept = [
        f"{quad.triple} ."
        for quad in ox.parse(path=world_file)
        if not any(WORLD + name + ">" in str(quad) for name in without)
    ]
    return save("edited.ttl", f"@prefix : <{WORLD}> .\n" + "\n".join(kept) + more)


ANDES = ":Andia a :Country ; :region :SouthAmerica ; :memberOf :OEI, :ALADI ; :borders :Peru, :Chile . :Peru :borders :Andia ."


def test_an_older_model_follows_the_newest_snapshot(world, world_file, save):
    before = world.info()
    report = world.sync(
        edited(save, world_file, ["Portuguese"], ANDES + " :Colombia :language :Spanish .")
    )
    assert report["added"] == {"entities": 1, "relations": 0, "triples": 7}
    assert report["removed"] == {
        "entities": 1,
        "relations": 0,
        "triples": before["triples"] + 7 - report["triples"],
    }
    assert world.query("MATCH ({id: 'Colombia'})-[:language]->(l) RETURN l")[0]["_score"] == 1
    [best] = world.predict("Andia", "language", top=1, explain=True)
    assert (best["tail"], "Andia" in str(best["explanation"]["rules"])) == (WORLD + "Spanish", True)
    everything = (
        world.write(min_score=0, top=99, dry_run=True),
        world.rules(top=10**5),
        world.similar("Spanish", top=999),
        world.audit(top=999, explain=True),
    )
    assert "Portuguese" not in str(everything)


def test_an_update_learns_new_entities_and_relations_and_can_be_rolled_back(
    world, world_file, save
):
    assert world.train(update=True)["skipped"]
    old, mrr = world.predict("Colombia", "language"), world.evaluate()["mrr"]
    guests = "".join(
        f" :{name} :visits :Spain ."
        for name in ("Peru", "Chile", "Bolivia", "Ecuador", "Paraguay", "Argentina")
    )
    world.sync(edited(save, world_file, more=ANDES + guests))
    report = world.train(update=True)
    assert report["updated"] == {"added": 12, "removed": 0}
    assert world.predict("Venezuela", "visits", top=1)[0]["tail"] == WORLD + "Spain"
    assert world.predict("Andia", "language").notes == []
    measured = world.evaluate()
    assert (measured["leaked"], measured["mrr"]) == (0, pytest.approx(mrr, abs=0.08))
    world.sync(world_file)
    world.models(rollback="auto")
    assert world.predict("Colombia", "language") == old
    world.models(rollback="auto")
    assert world.train(update=True)["updated"] == {"added": 0, "removed": 12}


def test_an_updated_embedding_knows_its_new_entities_and_keeps_its_accuracy(ws, data, save):
    splits = {
        name: [
            line.split("\t")
            for line in gzip.decompress((data / f"umls/{name}.tsv.gz").read_bytes())
            .decode()
            .splitlines()
        ]
        for name in ("train", "valid", "test")
    }
    new = {link[0] for link in splits["test"][:100:50]}
    for name, links in splits.items():
        folder = save(
            f"umls/{name}.tsv",
            tsv(link for link in links if new.isdisjoint(link) or name != "train"),
        ).parent
    ws.sync(folder)
    ws.train("complex", dim=64, epochs=12)
    stale = ws.evaluate()["mrr"]
    ws.sync(data / "umls")
    assert ws.train(update=True)["updated"]["added"] > 50
    ws.train("complex", name="fresh", dim=64, epochs=12)
    updated = ws.evaluate()
    assert updated["unseen"] == 0
    assert updated["mrr"] > max(stale + 0.01, ws.evaluate("fresh")["mrr"] - 0.04)


def test_a_large_change_or_other_options_train_afresh(ws, save):
    ring = [(f"e{n}", "next", f"e{n + 1}") for n in range(40)]
    ws.sync(save("g.tsv", tsv(ring[:20])))
    assert "updated" not in ws.train("complex", dim=8, epochs=2, update=True)
    with pytest.raises(UsageError, match="trained once"):
        ws.models(rollback="complex")
    assert "--dim is not as it was" in ws.train(update=True, dim=16)["notes"][-1]
    ws.sync(save("g.tsv", tsv(ring)))
    report = ws.train(update=True)
    assert (
        "100% of the links" in report["notes"][-1],
        report["settings"]["dim"],
        report["epochs"],
    ) == (True, 16, 2)


def test_run_trains_only_when_the_graph_or_the_options_have_changed(tmp_path, save):
    def is_skipped(links, dim):
        save("g.tsv", tsv((f"e{n}", "next", f"e{n + 1}") for n in range(links)))
        job = save(
            "job.yaml",
            f"sync: g.tsv\ntrain: {{model: complex, dim: {dim}, epochs: 1}}\nevaluate: false\n",
        )
        return Workspace(tmp_path / "workspace").run(job)["train"].get("skipped", False)

    assert [is_skipped(*each) for each in ((20, 8), (20, 8), (21, 8), (21, 16), (21, 16))] == [
        False,
        True,
        False,
        False,
        True,
    ]


def test_written_links_follow_deletions_and_a_superseded_run_restores_nothing(
    world, world_file, save, tmp_path
):
    def write():
        return world.write(relation="language", min_score=0, top=1, to=tmp_path / "links.tsv")

    write()
    world.sync(edited(save, world_file, ["Colombia"]))
    assert write()["replaced"] == 1
    assert "Colombia" not in (tmp_path / "links.tsv").read_text()
    world.train("complex", name="auto", dim=8, epochs=1)
    superseded = write()
    for _ in range(2):
        world.models(rollback="auto")
        write()
    assert (superseded["replaced"] > 0, world.undo(superseded["run"])["restored"]) == (True, 0)


def test_an_update_names_its_model_like_any_training(ws, save):
    ws.sync(save("g.tsv", tsv((f"e{n}", "next", f"e{n + 1}") for n in range(9))))
    ws.train("complex", dim=8, epochs=1)
    assert ws.train(update=True)["model"] == "complex"
    assert ws.train("auto", update=True, dim=8, epochs=1)["model"] == "auto"
