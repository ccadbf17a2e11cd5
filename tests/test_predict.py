"""`predict` on a trained model."""

import pytest

from helpers import WORLD
from kgplugin import UsageError
from kgplugin.graph.names import nearest
from kgplugin_connectors.records import column


def test_predict_offers_new_links_of_the_right_type(world):
    stored = {row["x"] for row in world.query("SELECT ?x { <Peru> <borders> ?x }", top=0)}
    countries = {row["x"] for row in world.query("MATCH (x:Country) RETURN x", top=0)}
    rows = world.predict(head="Peru", relation="borders", top=1000)
    assert {row["tail"] for row in rows} == countries - stored - {WORLD + "Peru"}
    assert [row["score"] for row in rows] == sorted((row["score"] for row in rows), reverse=True)
    assert 0 < rows[-1]["score"] < rows[0]["score"] < 1
    assert world.predict("Peru", "borders", top=3) == rows[:3]
    assert world.predict("Peru", "borders", rows[0]["tail"])[0]["score"] == pytest.approx(
        rows[0]["score"], rel=1e-4
    )
    guess = world.query("SELECT ?x { <Peru> <borders> ?x }", top=1)[-1]
    assert (guess["x"], guess["_score"]) == (
        rows[0]["tail"],
        pytest.approx(rows[0]["score"], rel=1e-4),
    )


def test_predict_fills_in_whatever_is_left_out(world):
    assert world.predict(head="Colombia", tail="Spanish")[0]["relation"] == WORLD + "language"
    assert world.predict(head="Colombia", top=1)[0]["tail"] == WORLD + "Spanish"
    assert WORLD + "Colombia" in [
        r["head"] for r in world.predict(relation="language", tail="Spanish", top=5)
    ]
    assert world.predict("Peru", "language", "Spanish")[0]["score"] == 1
    with pytest.raises(UsageError, match="head or a tail"):
        world.predict(relation="language")


@pytest.mark.parametrize("typed", ["persno31416", "Person31416", "erson31416", "person31416\udc80"])
def test_a_misspelt_name_is_found_among_many(typed):
    known = column([f"{kind}{n}" for kind in ("person", "place") for n in range(50_000)])
    assert "'person31416'" in nearest(typed, known, "")
