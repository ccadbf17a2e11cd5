"""Models that read numbers, dates and text."""

import numpy as np
import pytest

from helpers import read
from kgplugin import UsageError, Workspace
from kgplugin.graph.descriptions import entity_numbers, entity_texts, numeric_properties
from kgplugin.models import sentences

PREFIXES = "@prefix : <http://x/> . @prefix xsd: <http://www.w3.org/2001/XMLSchema#> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .\n"
SORTS = {
    "animal": "dog cat horse cow sheep goat lion tiger wolf fox bear deer mouse rabbit monkey zebra",
    "fruit": "apple pear banana cherry plum grape lemon peach mango melon apricot fig lime papaya kiwi berry",
    "city": "Paris London Berlin Madrid Rome Vienna Lisbon Oslo Dublin Prague Warsaw Athens Tokyo Cairo Lima Sydney",
}
THINGS = PREFIXES + "".join(
    f':n{len(word)}{word[::-1]} rdfs:label "{word}" ; :is :{sort} .\n'
    for sort, words in SORTS.items()
    for word in words.split()
)


def test_numbers_and_dates_become_columns(save):
    text = ':a :r :b, :c ; :size 1, 3 ; :born "1990-01-01"^^xsd:date ; :note "x" ; :same 7 . :b :size 1e300 ; :born "2010-01-01T10:00:00Z"^^xsd:dateTime ; :same 7 .'
    graph = read(save("a.ttl", PREFIXES + text)).graph
    properties = numeric_properties(graph)
    assert list(properties) == ["http://x/size", "http://x/born"]
    numbers = entity_numbers(graph, properties | {"http://x/gone": [0, 1]})
    assert np.isfinite(numbers).all()
    assert (numbers[0, :2] < numbers[1, :2]).all()
    assert not numbers[2].any()
    assert not numbers[:, 2].any()


def test_a_text_is_the_name_and_an_english_description(save):
    text = ':a_1 :r :b . :b rdfs:label "Bee" ; rdfs:comment "summt"@de, "hums"@en, "zumba"@es .'
    assert entity_texts(read(save("a.ttl", PREFIXES + text)).graph) == ["a 1", "Bee. hums"]


@pytest.mark.parametrize("kind", ["distmultliteral", "distmultliteralgated", "complexliteral"])
def test_a_literal_model_predicts_what_only_a_date_tells(ws, save, kind):
    years = {n: 1900 + 100 * (n % 2) + n % 7 for n in range(200)}
    text = "".join(
        f':p{n} :born "{year}-01-01"^^xsd:date ; :on :earth .\n' for n, year in years.items()
    )
    text += "".join(f":p{n} :in :century{n % 2} .\n" for n in range(160))
    ws.sync(save("a.ttl", PREFIXES + text))
    assert not ws.train(kind, dim=16, epochs=20, settings={"rate": 0.02})["notes"]
    assert (
        np.mean([ws.predict(f"p{n}", "in")[0]["tail"][-1] == str(n % 2) for n in range(160, 200)])
        > 0.9
    )


@pytest.mark.parametrize("settings", [{"scorer": "transe"}, {"fine_tune": 1}], ids=str)
def test_text_scores_a_new_entity_that_has_a_name_and_no_edge(ws, save, settings, monkeypatch):
    ws.sync(save("a.ttl", THINGS))
    ws.train("text", dim=16, epochs=12, settings=settings)
    changes = ws._home.load("text").serving.network.state["inputs.changes"]
    assert changes.any() == ("fine_tune" in settings)
    with monkeypatch.context() as patch:  # the texts that it knows need no encoder
        patch.setattr(sentences, "_loaded", None)
        assert Workspace(ws.path).predict("dog", "is", "animal")

    new = {"elephant": "animal", "pineapple": "fruit", "Budapest": "city"}
    ws.sync(
        save(
            "a.ttl",
            THINGS + "".join(f':new{n} rdfs:label "{name}" .\n' for n, name in enumerate(new)),
        )
    )
    assert {
        name: ws.predict(name, "is")[0]["tail"].removeprefix("http://x/") for name in new
    } == new


def test_more_layers_than_the_encoder_has_are_refused(world):
    with pytest.raises(UsageError, match="has 6 layers"):
        world.train("text", settings={"fine_tune": 7})
