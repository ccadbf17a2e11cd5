import os
import platform
import sys

import pytest
import torch

from helpers import triples_of
from kgplugin import SourceError, Workspace

os.environ.setdefault("DGLBACKEND", "pytorch")
if sys.version_info >= (3, 12) or platform.machine() != "x86_64":
    pytest.importorskip("dgl", reason="DGL has no wheel for this Python")

import dgl


def test_a_graph_goes_to_dgl_and_back_and_trains(world, tmp_path):
    graph = world.graph.to_dgl()
    assert isinstance(graph, dgl.DGLGraph)
    assert (graph.num_nodes(), graph.num_edges()) == (
        world.info()["entities"],
        world.info()["triples"],
    )
    other = Workspace(tmp_path / "other")
    other.sync(graph)
    assert triples_of(other.graph) == triples_of(world.graph)
    other.train("distmult", epochs=10)
    assert other.evaluate()["mrr"] > 0.2


def test_a_users_own_graphs(ws):
    ws.sync(
        dgl.heterograph(
            {("user", "likes", "film"): ([0, 1], [1, 0]), ("user", "knows", "user"): ([0], [2])}
        )
    )
    assert triples_of(ws.graph) == {
        ("user:0", "likes", "film:1"),
        ("user:1", "likes", "film:0"),
        ("user:0", "knows", "user:2"),
    }
    assert ws.info()["entities_by_type"] == {"user": 3, "film": 2}
    plain = dgl.graph(([0, 1], [1, 2]), num_nodes=4)
    plain.edata["etype"] = torch.tensor([1, 0])
    assert ws.sync(plain)["entities"] == 4
    assert triples_of(ws.graph) == {("0", "1", "1"), ("1", "0", "2")}
    plain.relation_ids = ["only one"]
    with pytest.raises(SourceError, match="edge types"):
        ws.sync(plain)
