"""What cannot be answered is refused by name and place."""

from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import random_cypher
import random_sparql
from helpers import FixedModel, answer, graph_of
from kgplugin import Error, QueryError

GRAPH = graph_of([("a", "r", "b"), ("b", "R", "c"), ("c", "S", "a")])
NOWHERE = "<http://127.0.0.1:1/>"


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (f"SELECT ?a FROM {NOWHERE} {{ ?a <r> ?b }}", "column 11: FROM is not supported"),
        (f"SELECT ?a {{ SERVICE {NOWHERE} {{ ?a <r> ?b }} }}", "SERVICE is not supported"),
        (f"LOAD {NOWHERE}", "LOAD is not supported"),
        ("SELECT ?a { GRAPH ?g { ?a <r> ?b } }", "GRAPH is not supported"),
        ("DESCRIBE <a>", "DESCRIBE is not supported"),
        ("INSERT DATA { <a> <r> <b> }", "INSERT is not supported"),
        ("SELECT ?a { ?a foaf:knows ?b }", "prefix 'foaf:' is not declared"),
        ("SELECT ?a {\n ?a <r> ?b", "Line 2, column 11: the query ends too soon"),
        ("SELECT ?a { ?a <r> 'x\\q' }", "bad escape"),
        ("SELECT ?a { ?a <r> 'x }", "quotation is not closed"),
        ("SELECT ?a { ?a <r> ?b } LIMIT -1", "count from 0"),
        ("SELECT ?a (COUNT(*) AS ?n) { ?a <r> ?b }", r"column 8: \?a is not grouped"),
        ("SELECT ?a { ?a <r> ?b FILTER(COUNT(?a) > 1) }", "cannot aggregate here"),
        ("SELECT ?a { ?a <r> ?b BIND(1 AS ?b) }", r"\?b is bound already"),
        ("SELECT ?a { ?a <r> ?b FILTER(strlenn(?b)) }", r"strlenn\(\) is not supported.*'strlen'"),
        ("SELECT ?a { ?a <r> ?b FILTER(strlen()) }", "takes 1 argument"),
        ("SELECT ?a { ?a <r> ?b FILTER(regex(str(?b), '(?=x)')) }", "column 30: the regular"),
        ("SELECT ?a { ?a <r> ?b OPTIONAL { FILTER(?_score > 0) } }", "_score inside a pattern"),
        ("SELECT ?a { ?a <r> ?_score }", "every row has _score already"),
        ("SELECT ?a " + "{" * 5000, "nested 40 deep"),
        ("SELECT ?a { FILTER(" + "!" * 5000 + "1) }", "too deeply"),
        ("SELECT ?a { FILTER(" + "1+" * 5000 + "1) }", "100 operators"),
        ("SELECT ?a {" + "?a <r> ?b . " * 257 + "}", "more than 256"),
        ("SELECT ?a {" + " " * 2_000_000 + "}", "longer than"),
        ("SELECT ?a { VALUES ?a {" + " 1" * 100_000 + "} }", "100,000 words"),
        ("MATCH (a) DETACH DELETE a", "column 11: DETACH is not supported"),
        ("MATCH (a) SET a.x = 1", "SET is not supported"),
        ("CREATE (a)", "CREATE is not supported"),
        ("CALL db.labels()", "CALL is not supported"),
        ("LOAD CSV FROM 'file:///x' AS row RETURN row", "LOAD CSV is not supported"),
        ("RETURN apoc.load.json('x')", r"apoc.load.json\(\) is not supported"),
        ("MATCH p = shortestPath((a)-[*]-(b)) RETURN p", "shortest path is not supported"),
        ("MATCH (a)-->{1,3}(b) RETURN b", "quantified relationship"),
        ("MATCH (actor) RETURN actr", "Did you mean 'actor'"),
        ("MATCH (a)-->(b) WITH a RETURN b", "'b' is not defined"),
        ("MATCH (a RETURN a", r"column 10.*Expected '\)'"),
        ("MATCH (a) RETURN a UNION MATCH (b) RETURN b", "same names"),
        ("MATCH (a) RETURN a AS _score", "_score"),
        ("MATCH (a) RETURN a.id + count(*)", "mixed with an aggregate"),
        ("MATCH (a) RETURN 1 / 0", "column 20: this divides an integer by zero"),
        ("MATCH (a) RETURN toUpper(1)", "takes a string"),
        ("MATCH (a) RETURN a LIMIT 1.5", "count from 0"),
        ("RETURN range(1, 1000000000000)", "limit is 10,000,000"),
        ("WITH [1] AS l " + "WITH [l, l] AS l " * 30 + "RETURN l", "may hold 10,000,000"),
        ("WITH [1] AS l " + "WITH [l] AS l " * 50 + "RETURN l", "nested 40 deep"),
        ("RETURN range(1, 3000000)", "2,000,000 different values"),
        (f"UNWIND range(1, 9999) AS n RETURN '{'x' * 99_999}' + n", "characters of text"),
        ("MATCH (a) RETURN '\ud800'", "not valid Unicode"),
        ("FIND everything", "Expected MATCH or, for SPARQL"),
        ("", "ends too soon"),
    ],
    ids=lambda value: ascii(value[:50]),
)
def test_a_query_is_refused_with_its_cause(query, message):
    with pytest.raises(QueryError, match=message):
        answer(GRAPH, query, None, 0)


def outcome(text):
    """The number of sentences in its error, or else of columns in each of its rows."""
    try:
        rows = answer(GRAPH, text, FixedModel(GRAPH, 0), 3, parameters=random_cypher.PARAMETERS)
    except Error as error:
        return len(str(error).split(". "))
    return min(map(len, rows), default=3)


WORDS = "SELECT MATCH RETURN WHERE UNION FILTER OPTIONAL WITH NOT EXISTS VALUES BIND ORDER BY LIMIT AS AND IN count a ?a <r> <a> :r 'x' 1 -1.5 * ( ) [ ] { } . .. , ; - -> <- = <> | / ^ ! ` $ \\ \" \n"


@given(
    st.sampled_from(["SELECT * {", "SELECT * { ?a <r> ?b ", "MATCH (a)", "MATCH (a) RETURN", ""]),
    st.lists(st.sampled_from(WORDS.split(" ")) | st.text(max_size=2)),
)
@settings(max_examples=settings().max_examples * 5)
def test_any_text_is_answered_or_refused_with_a_remedy(start, words):
    assert outcome(" ".join([start, *words])) > 1


@given(st.randoms(), st.sampled_from([random_sparql, random_cypher]), st.data())
@settings(max_examples=settings().max_examples * 3)
def test_a_damaged_query_is_answered_or_refused_with_a_remedy(rng, language, data):
    text = "PREFIX : <> PREFIX xsd: <x> " * (language is random_sparql)
    text += language.Queries(Random(rng.random())).query()[0]
    start = data.draw(st.integers(0, len(text)))
    assert outcome(text[:start] + text[start + data.draw(st.integers(0, 8)) :]) > 1
