import time
from types import SimpleNamespace

import numpy as np
from hypothesis import strategies as st

from kgplugin.graph.builder import pull
from kgplugin.graph.snapshot import TABLES
from kgplugin.options import QueryOptions, ReadOptions, check
from kgplugin.tasks.query import request
from kgplugin.tasks.sync import read_sources
from kgplugin_connectors.records import Edges, column
from w3c import facts_of

WORLD = "https://example.org/world/"


class Batches:
    def __init__(self, *batches):
        self.batches = batches

    def read(self):
        return iter(self.batches)


def edges(triples, split="train"):
    return Edges(*(column([triple[i] for triple in triples]) for i in range(3)), split=split)


def graph_of(triples):
    return pull([Batches(edges(triples))]).graph


def read(*sources, **options):
    return read_sources(sources, check(ReadOptions, options), (), lambda _: None)


def spelled(graph, table):
    """A table of the snapshot as rows of text."""
    columns = [
        graph.vocabularies[vocabulary].spell(graph.tables[table][name])
        for name, vocabulary in TABLES[table].items()
    ]
    return list(zip(*columns, strict=True))


def triples_of(graph):
    return {row[:3] for row in spelled(graph, "edges")}


def tsv(triples):
    return "".join("\t".join(triple) + "\n" for triple in triples)


def small_graphs(entities=6, relations=3, most=25):
    entity = st.sampled_from([f"e{n}" for n in range(entities)])
    relation = st.sampled_from([f"r{n}" for n in range(relations)])
    return st.lists(st.tuples(entity, relation, entity), min_size=1, max_size=most)


def coded_links(entities, relations, most=20):
    entity = st.integers(0, entities - 1)
    link = st.tuples(entity, st.integers(0, relations - 1), entity)
    return st.lists(link, min_size=1, max_size=most, unique=True).map(np.array)


class TablePredictor:
    """Scores looked up in a [entities, directed relations, entities] table."""

    def __init__(self, table):
        self.table = table.astype(np.float32)
        self.entities = np.ones(table.shape[0], dtype=bool)
        self.relations = np.ones(table.shape[1] // 2, dtype=bool)

    def scores(self, entities, directed):
        return self.table[entities, directed]

    def paired(self, entities, directed, answers):
        return self.table[entities, directed, answers]


class FixedModel:
    """One probability for each link, whichever end it is asked from. Any entity fits anywhere."""

    def __init__(self, graph, seed):
        size = len(graph.entities), len(graph.relations), len(graph.entities)
        self.chances = np.random.default_rng(seed).uniform(0.01, 0.9, size).astype(np.float32)
        self.chances[tuple(graph.links.T)] = 1
        self.domains, self.predictor = graph.domains, SimpleNamespace(entities=graph.entities)

    def probabilities(self, entities, directed):
        table = self.chances[:, directed // 2]
        return (table.T if directed % 2 else table)[entities]

    def of(self, entities, directed, answers):
        return self.probabilities(entities, directed)[np.arange(len(entities)), answers]

    def best(self, entities, directed, top, min_score=0, among=None, quick=False):
        rows = self.probabilities(entities, directed) * (True if among is None else among)
        rows[rows == 1] = 0
        places = np.argsort(np.argsort(-rows), axis=1)
        owners, answers = np.nonzero((places < top) & (rows > 0) & (rows >= min_score))
        return owners, answers, rows[owners, answers]


def answer(graph, text, model, top, **options):
    asked = request(facts_of(graph), text, QueryOptions(top=top, **options))
    return asked.answer(asked.checked(strict=True), model).rows()


def contents(folder):
    """Every file's bytes, to show that a failed command changed nothing."""
    files = (path for path in folder.rglob("*") if path.is_file() and path.parent.name != "locks")
    return {path: path.read_bytes() for path in files}


def eventually(holds):
    """Waits for another process. The deadline only keeps a failure from hanging."""
    deadline = time.monotonic() + 120
    while not (found := holds()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.03)
    return found
