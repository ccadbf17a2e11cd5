"""With top=0, SPARQL is answered as a real engine answers it."""

from collections import Counter

import pyoxigraph as ox
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import read
from kgplugin import QueryError
from kgplugin.algebra.parse import parse
from kgplugin.engine.answers import Answerer
from kgplugin.engine.facts import Facts
from kgplugin.engine.terms import Terms
from kgplugin.graph.names import Names
from kgplugin_connectors.values import XSD

PREFIX = "PREFIX : <http://x/> "
entities = st.sampled_from([":e0", ":e1", "<http://x/e2>", ":T"])
literals = st.sampled_from(['"a"', "'a'@en", "'a'@fr", "1", "true", '"""b\\n"""'])
predicates = st.sampled_from([":r0", ":r1"])
statements = st.one_of(
    st.tuples(entities, predicates, entities),
    st.tuples(entities, predicates, entities | literals),
    st.tuples(entities, st.just("a"), st.sampled_from([":T", ":U"])),
)
variables = st.sampled_from(["?a", "?b", "$c"])


def paths(alternatives):
    signs = ["/", "|"] if alternatives else ["/"]
    return st.recursive(
        predicates | predicates | st.just("a"),
        lambda inner: (
            inner.map("^({})".format)
            | st.builds("({}{}{})".format, inner, st.sampled_from(signs), inner)
        ),
        max_leaves=3,
    )


def groups(alternatives):
    nodes = st.one_of(variables, variables, variables, entities, st.just("[]"))
    objects = st.one_of(
        nodes, nodes, nodes, literals, st.just(":U"), variables.map("[ :r1 {} ]".format)
    )
    pairs = st.builds(
        "{} {}".format,
        paths(alternatives),
        st.lists(objects, min_size=1, max_size=2).map(", ".join),
    )
    triples = st.builds(
        "{} {} .".format, nodes, st.lists(pairs, min_size=1, max_size=2).map(" ; ".join)
    )
    filtered = st.builds(
        "?a {} ?b . FILTER(?a {} {})".format,
        predicates,
        st.sampled_from(["=", "!="]),
        entities | st.just("?b"),
    )
    return st.recursive(
        triples | triples | filtered,
        lambda inner: (
            st.builds("{{ {} }} UNION {{ {} }}".format, inner, inner)
            | st.builds("{} {}".format, inner, inner)
        ),
        max_leaves=3,
    )


# Oxigraph gives a pair once however many alternatives join it, where the standard counts each.
queries = st.one_of(
    st.builds(
        "SELECT {} WHERE {{ {} }}".format, st.sampled_from(["*", "?a", "?c ?b"]), groups(False)
    ),
    st.builds("select distinct {} {{ {} }}".format, st.sampled_from(["*", "?b"]), groups(True)),
)
PLAIN = {"1": 1, "true": True}


@given(st.lists(statements, min_size=6, max_size=20), queries)
@settings(max_examples=settings().max_examples * 5)
def test_stored_answers_equal_oxigraphs(save, triples, query):
    turtle = PREFIX + ":e0 :r0 :e1 . " + " ".join("{} {} {} .".format(*t) for t in triples)
    store, graph = ox.Store(), read(save("graph.ttl", turtle)).graph
    store.load(turtle, ox.RdfFormat.TURTLE)
    answerer = Answerer(Facts(Terms(graph, Names(graph))), parse(PREFIX + query), strict=False)
    solutions = store.query(PREFIX + query)
    assert sorted(answerer.names) == sorted(variable.value for variable in solutions.variables)
    expected = Counter(
        repr(
            [
                term and PLAIN.get(term.value, term.value)
                for term in map(row.__getitem__, answerer.names)
            ]
        )
        for row in solutions
    )
    rows = answerer.answer(None, 0, 0).rows
    assert Counter(repr([row[name] for name in answerer.names]) for row in rows) == expected


@pytest.mark.parametrize("number", ["4.50", "5.0", "1.0e0", f'"07"^^<{XSD}int>'])
def test_numbers_that_a_store_respells_still_match(ws, tmp_path, number):
    turtle = f"{PREFIX} :a :r :b ; :price {number} . :b :price 9 ."
    ox.Store(tmp_path / "store").load(turtle, ox.RdfFormat.TURTLE)
    ws.sync(f"oxigraph:{tmp_path / 'store'}")
    rows = ws.query(f"{PREFIX} SELECT ?s {{ ?s :price {number} }}", top=0)
    assert [row["s"] for row in rows] == ["http://x/a"]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT ?a { ?a :r ?b OPTIONAL { ?b :r ?c } }", "column 43: OPTIONAL is not supported"),
        ("SELECT ?a { ?a :r ?b } ORDER BY ?a", "ORDER BY is not supported"),
        ("SELECT ?a { ?a :r+ ?b }", r"operator \+ is not supported"),
        ("SELECT ?a { ?a ?p ?b }", "variable predicate is not supported"),
        ("SELECT (COUNT(?a) AS ?n) { ?a :r ?b }", "expression"),
        ("SELECT ?a FROM <http://127.0.0.1:1/> { ?a :r ?b }", "FROM is not supported"),
        ("SELECT ?a { SERVICE <http://127.0.0.1:1/> { ?a :r ?b } }", "SERVICE is not supported"),
        ("SELECT ?a { ?a :r ?b FILTER(?b > 3) }", "operator > is not supported"),
        ("SELECT ?a { ?a :r ?b FILTER(regex(?b, 'x')) }", r"regex\(\) is not supported"),
        ("SELECT ?a { ?a :r ?b { FILTER(?a != ?b) } }", "does not always bind"),
        ("ASK { ?a :r ?b }", "ASK is not supported"),
        ("INSERT DATA { :a :r :b }", "INSERT is not supported"),
        ("SELECT ?a { ?a foaf:knows ?b }", "prefix 'foaf:' is not declared"),
        ("SELECT ?a {\n ?a :r ?b", "Line 2, column 10: the query ends too soon"),
        ("SELECT ?a { ?a :r 'x\\q' }", "bad escape"),
        ("SELECT ?a { ?a :r ?b } LIMIT -1", "count from 0"),
        ("SELECT ?a " + "{" * 5000, "nested 32 deep"),
        ("SELECT ?a {" + "?a :r ?b . " * 65 + "}", "more than 64"),
        ("SELECT ?a {" + " " * 100_000 + "}", "longer than"),
        ("MATCH (a)-[:R*1..3]->(b) RETURN b", "variable length"),
        ("MATCH (a) OPTIONAL MATCH (a)-->(b) RETURN b", "OPTIONAL MATCH is not supported"),
        ("MATCH (a) WHERE NOT (a)-->() RETURN a", "column 17: NOT is not supported"),
        ("MATCH (a) WHERE a.x = 1 OR a.x = 2 RETURN a", "OR is not supported"),
        ("MATCH (a) RETURN count(a)", r"count\(\) is not supported"),
        ("MATCH (a {x: $x}) RETURN a", "parameter is not supported"),
        ("MATCH (a) DETACH DELETE a", "DETACH is not supported"),
        ("MATCH (a)-[r]->(b) RETURN r", "relationship's variable"),
        ("MATCH (a)-[:R {x: 1}]->(b) RETURN a", "relationship's property"),
        ("MATCH (actor) RETURN actr", "Did you mean 'actor'"),
        ("MATCH (a RETURN a", r"column 10.*Expected: '\)'"),
        ("MATCH (a) RETURN a UNION MATCH (b) RETURN b", "same names"),
        ("MATCH (a) RETURN a AS _score", "_score"),
    ],
    ids=lambda value: value[:50],
)
def test_what_cannot_be_answered_is_refused_by_name_and_place(query, message):
    with pytest.raises(QueryError, match=message):
        parse(query if query.startswith("MATCH") else PREFIX + query)


WORDS = "SELECT MATCH RETURN WHERE UNION FILTER LIMIT AS AND a ?a : :r <x> 'x' 1 -1.5 * ( ) [ ] { } . , ; - -> <- = <> | / ^ ` \\ \" \n"


@given(
    st.sampled_from([PREFIX + "SELECT * {", "MATCH (a)", ""]),
    st.lists(st.sampled_from(WORDS.split(" ")) | st.text(max_size=2)),
)
@settings(max_examples=1000)
def test_any_text_parses_or_is_refused_with_a_remedy(start, words):
    try:
        outcome = len(parse(" ".join([start, *words])).selects)
    except QueryError as error:
        outcome = len(str(error).split(". ")) - 1
    assert outcome >= 1
