"""Runs a W3C RDF syntax suite through our file reader, up to the snapshot."""

import tarfile
from pathlib import Path
from urllib.parse import unquote, urlparse

import pyoxigraph as ox

from kgplugin.graph.builder import pull
from kgplugin.graph.snapshot import TABLES
from kgplugin_connectors.locations import open_source
from kgplugin_connectors.records import Reading
from kgplugin_connectors.values import RDF_TYPE

_TESTS = """
PREFIX mf: <http://www.w3.org/2001/sw/DataAccess/tests/test-manifest#>
PREFIX rdf: <http://www.w3.org/1999/02/22-rdf-syntax-ns#>
SELECT ?action ?result ?base {
    ?manifest mf:entries/rdf:rest*/rdf:first ?test . ?test a ?kind ; mf:action ?action .
    FILTER(!CONTAINS(STR(?kind), "Negative"))
    OPTIONAL { ?test mf:result ?result } OPTIONAL { ?manifest mf:assumedTestBase ?base }
}"""


def _canonical(triples):
    dataset = ox.Dataset(ox.Quad(*triple) for triple in triples)
    dataset.canonicalize(ox.CanonicalizationAlgorithm.UNSTABLE)
    return set(dataset)


def _statements(graph, rebased):
    def node(id_):
        return ox.BlankNode(id_[2:]) if id_.startswith("_:") else ox.NamedNode(rebased(id_))

    def rows(table):
        columns = (
            graph.vocabularies[v].spell(graph.tables[table][n]) for n, v in TABLES[table].items()
        )
        return zip(*columns, strict=True)

    yield from (tuple(map(node, row[:3])) for row in rows("edges"))
    yield from ((node(entity), node(RDF_TYPE), node(kind)) for kind, entity in rows("memberships"))
    for name, entity, text, datatype, language in rows("literals"):
        tag = {"language": language} if language else {"datatype": node(datatype)}
        yield node(entity), node(name), ox.Literal(text, **tag)


def syntax_results(archive, folder):
    """Each test's file, and whether it gives its expected statements, with all graphs as one.

    A syntax test has none listed, so the parser's own reading stands for them.
    """
    with tarfile.open(archive) as files:
        files.extractall(folder, filter="data")
    manifest, store = (
        min(folder.rglob("manifest.ttl"), key=lambda path: len(path.parts)),
        ox.Store(),
    )
    store.load(path=manifest, base_iri=manifest.as_uri())
    here = f"{manifest.parent.as_uri()}/"
    for action, result, base in store.query(_TESTS):
        path, expected = (
            Path(unquote(urlparse(iri.value).path)) for iri in (action, result or action)
        )
        there = base.value if base and result else here
        graph = pull([open_source(path, 0, Reading())]).graph
        ours = _statements(graph, lambda iri, there=there: iri.replace(here, there))
        theirs = (quad.triple for quad in ox.parse(path=expected, base_iri=action.value))
        yield action.value, _canonical(ours) == _canonical(theirs)
