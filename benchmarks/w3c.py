"""Runs the W3C SPARQL suites, comparing RDF terms."""

import tarfile
from collections import Counter
from itertools import permutations
from pathlib import Path
from urllib.parse import unquote, urlparse

import pyoxigraph as ox

from kgplugin import Error, Workspace
from kgplugin.engine.facts import Facts
from kgplugin.engine.values import columns
from kgplugin.engine.values.terms import Terms
from kgplugin.graph.names import Names
from kgplugin.options import QueryOptions
from kgplugin.tasks.query import request

_TESTS = """
PREFIX mf: <http://www.w3.org/2001/sw/DataAccess/tests/test-manifest#>
PREFIX rdf: <http://www.w3.org/1999/02/22-rdf-syntax-ns#>
PREFIX qt: <http://www.w3.org/2001/sw/DataAccess/tests/test-query#>
SELECT ?query ?data ?result (EXISTS { ?action qt:graphData [] } AS ?named) {
    [] mf:entries/rdf:rest*/rdf:first ?test .
    ?test a mf:QueryEvaluationTest ; mf:action ?action ; mf:result ?result .
    ?action qt:query ?query OPTIONAL { ?action qt:data ?data }
} ORDER BY ?query ?data"""


def facts_of(graph):
    return Facts(Terms(graph, Names(graph)))


def rdf_rows(facts, text):
    """Our stored answers as RDF terms, or a boolean for ASK."""
    asked = request(facts, text, QueryOptions(top=0))
    run = asked.checked(strict=False)
    table = asked.answer(run, None).table
    if asked.query.form == "ask":
        return bool(len(table))
    rows = [{} for _ in range(len(table))]
    for heading, name in asked.query.headings.items():
        values = run.lexicon.values(table[name])
        cells = zip(rows, values.kind, values.text.to_pylist(), values.tag.to_pylist(), strict=True)
        for row, kind, spelt, tag in cells:
            if kind & columns.NODE:
                row[heading] = (
                    ox.NamedNode(spelt) if kind == columns.IRI else ox.BlankNode(spelt[2:])
                )
            elif kind == columns.TAGGED:
                row[heading] = ox.Literal(spelt, language=tag)
            elif kind != columns.UNBOUND:
                row[heading] = ox.Literal(spelt, datatype=ox.NamedNode(tag))
    return rows


def solutions(results):
    if isinstance(results, ox.QueryBoolean):
        return bool(results)
    if isinstance(results, ox.QueryTriples):
        return [dict(zip(("subject", "predicate", "object"), t, strict=True)) for t in set(results)]
    names = [variable.value for variable in results.variables]
    return [{name: row[name] for name in names if row[name] is not None} for row in results]


def _expected(path):
    if path.suffix == ".srx":
        return solutions(ox.parse_query_results(path=path, format=ox.QueryResultsFormat.XML))
    statements = list(ox.parse(path=path, base_iri=path.as_uri()))  # a store would respell numbers

    def objects(subject, name):
        named = (s for s in statements if s.predicate.value.endswith(f"#{name}"))
        return [statement.object for statement in named if subject in (None, statement.subject)]

    return [
        {objects(b, "variable")[0].value: objects(b, "value")[0] for b in objects(row, "binding")}
        for row in objects(None, "solution")
    ]


def _same(ours, theirs, ordered):
    """Up to the labels of blank nodes."""
    if isinstance(theirs, bool):
        return ours == theirs
    blanks = [
        list({term for row in rows for term in row.values() if isinstance(term, ox.BlankNode)})
        for rows in (ours, theirs)
    ]

    def spelt(rows, labels):
        listed = [frozenset((name, labels.get(t, t)) for name, t in row.items()) for row in rows]
        return listed if ordered else Counter(listed)

    return len(blanks[0]) == len(blanks[1]) and any(
        spelt(ours, dict(zip(blanks[0], order, strict=True))) == spelt(theirs, {})
        for order in permutations(blanks[1])
    )


def outcomes(data, scratch):
    """For each test: its name, whether it has named graphs, and `passed`, `wrong` or a refusal."""
    for archive in sorted((data / "w3c").glob("sparql*.tar.gz")):
        with tarfile.open(archive) as files:
            files.extractall(scratch, filter="data")
    workspace = Workspace(scratch / "workspace")
    for manifest in sorted(scratch.glob("sparql*/manifest.ttl")):
        store = ox.Store()
        store.load(path=manifest, base_iri=manifest.as_uri())
        for *iris, named in store.query(_TESTS):
            query, graph, result = (iri and Path(unquote(urlparse(iri.value).path)) for iri in iris)
            text = query.read_text("utf-8")
            try:
                workspace.sync(graph or manifest)  # those with no default graph must be refused
                ours = rdf_rows(facts_of(workspace.graph), text)
                outcome = (
                    "passed"
                    if _same(ours, _expected(result), "order by" in text.lower())
                    else "wrong"
                )
            except Error as error:
                outcome = str(error).splitlines()[0]
            yield f"{query.parent.name}/{query.stem}", named.value == "true", outcome
