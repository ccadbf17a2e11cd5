"""With top=0, SPARQL is answered as a real engine answers it, and as the standard says."""

import pyoxigraph as ox
import pytest

import random_sparql
import w3c
from kgplugin_connectors.values import XSD

PREFIX = "PREFIX : <http://x/> "


@pytest.mark.parametrize("seed", range(16))
def test_stored_answers_equal_oxigraphs(tmp_path, seed):
    compared = list(random_sparql.comparisons(seed, 50, tmp_path))
    for text, ours, theirs in compared:
        assert ours == theirs, text
    assert sum(bool(theirs) for *_, theirs in compared) > 10


def test_the_w3c_suites_pass_or_are_refused(data, tmp_path):
    outcomes = list(w3c.outcomes(data, tmp_path))
    for name, named, outcome in outcomes:
        refused = "GRAPH is not supported" in outcome and named
        assert outcome == "passed" or refused or "empty.ttl" in outcome, name
    assert sum(outcome == "passed" for *_, outcome in outcomes) >= 113


@pytest.mark.parametrize("number", ["4.50", "5.0", "1.0e0", f'"07"^^<{XSD}int>'])
def test_numbers_that_a_store_respells_still_match(ws, tmp_path, number):
    turtle = f"{PREFIX} :a :r :b ; :price {number} . :b :price 9 ."
    ox.Store(tmp_path / "store").load(turtle, ox.RdfFormat.TURTLE)
    ws.sync(f"oxigraph:{tmp_path / 'store'}")
    rows = ws.query(f"{PREFIX} SELECT ?s {{ ?s :price {number} }}", top=0)
    assert [row["s"] for row in rows] == ["http://x/a"]
