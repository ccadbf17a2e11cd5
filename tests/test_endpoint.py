"""/sparql: the protocol, the result formats, and real stores and clients as its callers."""

import csv
import io
import json
import socket
from collections import Counter

import pyoxigraph as ox
import pytest
import rdflib
from hypothesis import given
from hypothesis import strategies as st
from rdflib.plugins.stores.sparqlstore import SPARQLStore
from SPARQLWrapper import CSV, JSON, POST, XML, SPARQLWrapper

from helpers import WORLD
from kgplugin import QueryError, Solutions, UsageError
from kgplugin.service.result_formats import written

PREFIXES = f"PREFIX : <{WORLD}> PREFIX kg: <urn:kgplugin:> "
OPTIONS = "kg:query kg:top 2 ; kg:score ?s ; kg:predicted ?guessed ."
FORMATS = [ox.QueryResultsFormat.JSON, ox.QueryResultsFormat.XML, ox.QueryResultsFormat.TSV]
PATTERNS = [
    "?c :language ?l .",
    "?c :borders/:capital ?l .",
    "?c a :Country ; :memberOf ?l ; :region [] .",
]
COUNTRIES = ["Colombia", "Peru", "Gambia", "Luxembourg", "Lima", "Atlantis"]


def rows_of(reply, **fixed):
    """Counted, with local names and rounded scores."""
    assert reply.status_code == 200, reply.text
    found = ox.parse_query_results(
        reply.content, ox.QueryResultsFormat.from_media_type(reply.headers["content-type"])
    )
    names = [variable.value for variable in found.variables]

    def value(name, term):
        return round(float(term.value), 5) if name == "s" else term.value.removeprefix(WORLD)

    return Counter(
        frozenset(({n: value(n, row[n]) for n in names if row[n]} | fixed).items()) for row in found
    )


def ask(api, text, accept="*/*", **parameters):
    return api.post(
        "/sparql", data={"query": PREFIXES + text, **parameters}, headers={"Accept": accept}
    )


def test_all_three_request_forms_and_every_format_agree(api):
    text = PREFIXES + f"SELECT * {{ :Colombia :language ?l . {OPTIONS} FILTER('é' != STR(?l)) }}"
    replies = [
        api.get("/sparql", params={"query": text, "maxrows": 1, "format": "x"}),
        api.post("/sparql", data={"query": text}),
        *(
            api.post(
                "/sparql",
                content=text,
                headers={
                    "Content-Type": "application/sparql-query; charset=UTF-8",
                    "Accept": f.media_type,
                },
            )
            for f in FORMATS
        ),
    ]
    expected = Counter(
        frozenset(
            {
                "l": row["tail"].removeprefix(WORLD),
                "s": round(row["score"], 5),
                "guessed": "true",
            }.items()
        )
        for row in api.workspace.predict("Colombia", "language", top=2)
    )
    assert [rows_of(reply) for reply in replies] == [expected] * 5
    table = list(
        csv.reader(
            io.StringIO(
                ask(
                    api,
                    "SELECT ?l ?none (-1 AS ?n) ('=1+1' AS ?text) { :Peru :language ?l }",
                    "text/csv",
                ).text
            )
        )
    )
    assert table == [["l", "none", "n", "text"], [WORLD + "Spanish", "", "-1", "'=1+1"]]


TERMS = st.none() | st.one_of(
    st.builds(dict, type=st.just("uri"), value=st.sampled_from([WORLD + "a&b", "urn:é"])),
    st.builds(dict, type=st.just("bnode"), value=st.just("s0b1")),
    st.builds(
        lambda text, tag: {"type": "literal", "value": text, **tag},
        st.text(st.sampled_from("a \t\n\r\"'\\<>&]é😀\u2028"), max_size=6).map("x{}x".format),
        st.sampled_from([{}, {"xml:lang": "en-gb"}, {"datatype": "urn:a&b"}]),
    ),
)


@given(st.lists(st.tuples(TERMS, TERMS), max_size=3), st.sampled_from(FORMATS))
def test_oxigraph_reads_back_any_terms(rows, syntax):
    body, _ = written(Solutions("rows", ["a", "b"], rows, None), syntax.media_type)
    read = json.loads(
        ox.parse_query_results(body, syntax).serialize(format=ox.QueryResultsFormat.JSON)
    )
    assert [(row.get("a"), row.get("b")) for row in read["results"]["bindings"]] == rows


@pytest.mark.parametrize(
    ("accept", "kind"),
    [
        ("text/csv;q=0.5, application/sparql-results+xml;q=0.9", "application/sparql-results+xml"),
        ("text/html,application/xml;q=0.9,*/*;q=0.8", "application/sparql-results+xml"),
        ("*/*, TEXT/CSV", "text/csv"),
        ("application/sparql-results+json;q=0, text/*", "text/csv"),
        ("application/json", "application/sparql-results+json"),
        ("image/png", "text/plain"),
    ],
)
def test_the_format_follows_accept(api, accept, kind):
    reply = ask(api, "SELECT * {}", accept)
    assert (reply.headers["content-type"].split(";")[0], reply.status_code) == (
        kind,
        406 if kind == "text/plain" else 200,
    )


def test_the_service_describes_itself(api):
    for accept, syntax in (
        ("text/turtle", "turtle"),
        ("application/rdf+xml", "xml"),
        ("application/ld+json", "json-ld"),
    ):
        graph = rdflib.Graph().parse(
            data=api.get("/sparql", headers={"Accept": accept}).text, format=syntax
        )
        endpoints = graph.objects(
            None, rdflib.URIRef("http://www.w3.org/ns/sparql-service-description#endpoint")
        )
        assert list(map(str, endpoints)) == [f"{api.url}/sparql"]


def test_a_guess_comes_only_on_request(api):
    def languages(text, **parameters):
        return sum(rows_of(ask(api, text, **parameters)).values())

    plain = "SELECT ?l { :Colombia :language ?l }"
    assert languages(plain) == 0
    assert languages(plain, top=3) == 3
    assert (
        languages(
            "SELECT ?l { :Colombia :language ?l . kg:query kg:top 2 ; kg:model 'auto' }", top=3
        )
        == 2
    )
    marked = ask(api, "SELECT ?_predicted ?l ?_evidence { :Colombia :language ?l }").json()
    assert marked["head"]["vars"] == ["_predicted", "l", "_evidence"]
    assert json.loads(marked["results"]["bindings"][0]["_evidence"]["value"])[0]["predicted"]
    assert languages("SELECT ?l { :Peru :language ?l FILTER(?_predicted) }") == 10
    assert (
        languages("SELECT ?l { :Peru :language ?l . kg:query kg:top 2 ; kg:predicted true }") == 2
    )
    assert "needs kg:minScore" in ask(api, "ASK { :Peru :language ?l . kg:query kg:top 1 }").text
    question = "ASK { :Colombia :language :Spanish %s }"
    assert [
        ask(api, question % more).json()["boolean"] for more in ("", ". kg:query kg:minScore 0.01")
    ] == [False, True]
    assert languages("SELECT * { :Colombia :language :Spanish . kg:query kg:minScore 0.01 }") == 1
    assert ask(api, "CONSTRUCT WHERE { :Colombia :language ?l }", top=3).text == ""


@pytest.mark.parametrize("pattern", PATTERNS)
def test_every_way_of_calling_gives_the_same_answers(api, pattern):
    body, values = f"{pattern} {OPTIONS}", f"VALUES ?c {{ :{' :'.join(COUNTRIES)} }}"
    singly = sum(
        (
            rows_of(ask(api, f"SELECT * {{ {body.replace('?c', ':' + c)} }}"), c=c)
            for c in COUNTRIES
        ),
        Counter(),
    )
    assert sum(("guessed", "true") in row for row in singly) == 8
    for text in (
        f"{{ {values} {body} }}",
        f"{{ {body} {values} }}",
        f"{{ {body} }} {values}",
        f"{{ GRAPH <urn:g> {{ {values} {body} }} }}",
        f"{{ {{ SELECT * {{ {values} {body} }} }} }}",
    ):
        assert rows_of(ask(api, f"SELECT * {text}", "application/sparql-results+xml")) == singly
    for more in ("", "kg:query kg:for ?c"):
        unanchored = rows_of(ask(api, f"SELECT * {{ {body} {more} }}"))
        assert (
            Counter({row: n for row, n in unanchored.items() if dict(row)["c"] in COUNTRIES})
            == singly
        )


@pytest.mark.slow
def test_a_thousand_requests_and_ten_thousand_values_rows_agree(api):
    body = f"?c :language ?l . {OPTIONS}"
    names = [COUNTRIES[n % len(COUNTRIES)] for n in range(10_000)]
    values = " ".join(f"(:{name} '{n}')" for n, name in enumerate(names))
    together = rows_of(ask(api, f"SELECT * {{ {body} }} VALUES (?c ?row) {{ {values} }}"))
    singly = Counter()
    for n, name in enumerate(names[:1000]):
        singly.update(
            rows_of(
                ask(api, f"SELECT * {{ {body.replace('?c', ':' + name)} }}"), c=name, row=str(n)
            )
        )
    assert (
        Counter({row: n for row, n in together.items() if int(dict(row)["row"]) < 1000}) == singly
    )
    assert len({dict(row)["row"] for row in together}) == sum(
        name in COUNTRIES[:4] for name in names
    )


def test_an_unanchored_query_over_the_limit_says_to_anchor_it_inside_service(api):
    with pytest.raises(QueryError, match=r"VALUES.*for SERVICE, inside its braces"):
        api.workspace.sparql(
            PREFIXES + f"SELECT * {{ ?c :language ?l . {OPTIONS} }}", max_cost=10_000
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("kg:query kg:tpo 3", "Did you mean 'top'"),
        ("kg:query kg:top ?n", "takes a literal"),
        ("kg:query kg:top 1, 2", "two values"),
        ("kg:query kg:top 'many'", "kg:query: top"),
        ("kg:query kg:minScore 2", "min_score"),
        ("kg:query kg:score ?l", "a variable of its own"),
        ("kg:query kg:for ?other", "a variable that a link binds"),
        ("?link kg:score ?s", "ask the store"),
    ],
)
def test_a_wrong_option_is_explained(api, options, message):
    with pytest.raises((QueryError, UsageError), match=message):
        api.workspace.query(PREFIXES + f"SELECT * {{ ?c :language ?l . {options} }}")


def test_hard_queries_are_answered_or_refused_and_reach_no_address(api):
    chain = " . ".join(f":Peru :capital ?x{n}" for n in range(100))
    assert len(rows_of(ask(api, f"SELECT ?x0 {{ {chain} }}"))) == 1
    assert not rows_of(ask(api, "SELECT * { :Peru :capital ?x FILTER(false) }", top=3))
    assert len(rows_of(ask(api, f"PREFIX w: <{WORLD}> SELECT * {{ w:Peru :capital ?x }}"))) == 1
    with socket.create_server(("127.0.0.1", 0)) as mock:
        address = f"<http://127.0.0.1:{mock.getsockname()[1]}/>"
        refused = {
            "SELECT * " + "{" * 5000 + "}" * 5000: "nested 40 deep",
            "SELECT * { FILTER" + "(" * 50 + "1" + ")" * 50 + "}": "nested 40 deep",
            f"SELECT * {{ SERVICE {address} {{ ?a ?b ?c }} }}": "SERVICE is not supported",
            f"SELECT * FROM {address} {{ ?a ?b ?c }}": "FROM is not supported",
            f"LOAD {address}": "only reads",
            f"SELECT * {{ ?a ?b ?c GRAPH {address} {{ ?a ?b ?c }} }}": "GRAPH is not supported",
            "SELECT * { GRAPH kg:predictions { ?a ?b ?c } }": "Ask the store",
            "MATCH (a) RETURN a": "not SPARQL",
        }
        for text, message in refused.items():
            reply = ask(api, text)
            assert (reply.status_code, message in reply.text) == (400, True), reply.text
        assert ask(api, "ASK {}", **{"default-graph-uri": address[1:-1]}).status_code == 400
        mock.setblocking(False)
        with pytest.raises(BlockingIOError):
            mock.accept()


def test_a_request_outside_the_protocol_is_refused(api):
    replies = [
        api.get("/sparql?query=ASK{}&query=ASK{}"),
        api.get("/sparql?query=%FF"),
        api.post("/sparql", data={"update": "CLEAR ALL"}),
        api.post(
            "/sparql", content="CLEAR ALL", headers={"Content-Type": "application/sparql-update"}
        ),
        api.put("/sparql"),
    ]
    assert [reply.status_code for reply in replies] == [400, 400, 400, 415, 405]


def test_ids_that_are_no_iris_can_be_asked_about_again(ws, save):
    ws.sync(save("odd.tsv", "Tom Hanks\tr\t50% <off>\n"))
    [(head, tail)] = ws.sparql("SELECT ?a ?b { ?a <r> ?b }").rows
    assert (head["value"], tail["value"]) == ("Tom%20Hanks", "50%25%20%3Coff%3E")
    assert ws.sparql(f"ASK {{ <{head['value']}> <r> <{tail['value']}> }}").rows


@pytest.mark.parametrize("store", ["fuseki", "oxigraph"])
def test_a_real_store_joins_its_own_data_with_predictions(api, empty_store, store):
    def there(text):
        accept = {"Accept": FORMATS[0].media_type}
        return rows_of(own.post(own.url, data={"query": PREFIXES + text}, headers=accept))

    own, endpoint = empty_store(store), f"SERVICE <{api.url}/sparql>"
    own.load([f"<{WORLD}{name}> <{WORLD}office> 'in {name}' ." for name in COUNTRIES])
    values = " ".join(f"(:{name} 'in {name}')" for name in COUNTRIES)
    for body in [*(f"{pattern} {OPTIONS}" for pattern in PATTERNS), PATTERNS[0]]:
        joined = there(f"SELECT * {{ ?c :office ?office {endpoint} {{ {body} }} }}")
        assert joined == rows_of(
            ask(api, f"SELECT * {{ VALUES (?c ?office) {{ {values} }} {body} }}")
        )
        assert sum(("guessed", "true") in row for row in joined) == (8 if OPTIONS in body else 0)
    many = " ".join(f":Atlantis{n}" for n in range(100))  # so long that Fuseki posts it
    assert (
        len(there(f"SELECT * {{ {endpoint} {{ VALUES ?c {{ :Peru {many} }} ?c :capital ?l }} }}"))
        == 1
    )
    assert {line["level"] for line in api.log()} == {"info"}


def test_rdflib_and_sparqlwrapper_work_unchanged(api, world_file):
    local, remote = rdflib.Graph().parse(world_file), rdflib.Graph(SPARQLStore(f"{api.url}/sparql"))
    peru, language = (rdflib.URIRef(WORLD + name) for name in ("Peru", "language"))
    assert (len(remote), set(remote)) == (len(local), set(local))
    assert set(remote.predicate_objects(peru)) == set(local.predicate_objects(peru))
    assert (peru, language, peru) not in remote
    guesses = PREFIXES + f"SELECT ?l ?s {{ ?c :language ?l . {OPTIONS} }}"
    assert [row.s.toPython() < 1 for row in remote.query(guesses, initBindings={"c": peru})] == [
        False,
        True,
        True,
    ]
    built = PREFIXES + "CONSTRUCT WHERE { ?c :capital ?x }"
    assert set(remote.query(built)) == set(local.query(built))

    wrapper = SPARQLWrapper(f"{api.url}/sparql")
    wrapper.setQuery(guesses.replace("?c", ":Peru"))
    for style, count in (
        (JSON, lambda r: len(r["results"]["bindings"])),
        (XML, lambda r: len(r.getElementsByTagName("result"))),
        (CSV, lambda r: r.count(b"\n") - 1),
    ):
        wrapper.setReturnFormat(style)
        assert count(wrapper.queryAndConvert()) == 3
        wrapper.setMethod(POST)
