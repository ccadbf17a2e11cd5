"""`ask` and `teach`, with the real sentence encoder."""

import json
import subprocess
import sys

import numpy as np
import pyoxigraph as ox
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from helpers import WORLD, tsv
from kgplugin import Error, QueryError, SourceError, UnknownNameError, UsageError, Workspace
from kgplugin.models.sentences import DEFAULT, open_encoder
from kgplugin.questions.growing import Partial, onward
from kgplugin.questions.linking import _key, _keyed
from kgplugin.questions.minilm import MiniLm
from kgplugin.questions.spelling import spelt
from kgplugin.tasks.phrases import Phrases
from kgplugin_connectors.records import column
from kgplugin_connectors.tables.questions import read_questions


@pytest.fixture(scope="module")
def shared(_trained_world):
    return Workspace(_trained_world)


@pytest.fixture(scope="module")
def oracle(world_file):
    (store := ox.Store()).load(path=world_file)
    return lambda text: {row[0].value for row in store.query(f"PREFIX : <{WORLD}> {text}")}


def stored(rows):
    return {row["answer"] for row in rows if not row["_predicted"]}


@pytest.mark.parametrize("language", ["sparql", "cypher"])
@pytest.mark.parametrize(
    ("question", "pattern"),
    [
        ("What is the capital of Peru?", ":Peru :capital ?x"),
        ("What is the currency of Peru?", ":Peru :currency ?x"),
        ("what language does Colombia speak?", ":Colombia :language ?x"),
        ("which countries border peru and chile?", "?x :borders :Peru, :Chile"),
        ("what is the currency of Peru and Chile?", ":Peru :currency ?x . :Chile :currency ?x"),
        ("buenos aires is the capital of what", "?x :capital :BuenosAires"),
        (
            "Which languages are spoken in the countries that border [Peru]?",
            "?c :borders :Peru ; :language ?x",
        ),
        (
            "Which members of Mercosur have the language Spanish?",
            "?x :memberOf :Mercosur ; :language :Spanish",
        ),
        (
            "What are the capitals of the countries that border Peru and Paraguay?",
            "?c :borders :Peru, :Paraguay ; :capital ?x",
        ),
    ],
)
def test_names_alone_give_the_query_meant(shared, oracle, question, pattern, language):
    rows = shared.ask(question, language=language, top=3)
    assert stored(rows) == oracle(f"SELECT ?x {{ {pattern} }}")
    assert rows.query.count("capital") <= 1
    assert rows == shared.query(rows.query, top=3)


def test_a_missing_link_does_not_stop_a_query_growing(shared):
    rows = shared.ask("What language is spoken in Colombia?")
    assert (rows[0]["answer"], rows[0]["_predicted"]) == (WORLD + "Spanish", True)


@given(st.data())
@settings(max_examples=40)
def test_a_grown_query_has_the_answers_of_its_text(shared, oracle, data):
    opened = shared._home.open_graph()
    shared.ask("capital of Peru", top=0)
    graph, places = (
        opened.interpreter[1].neighbours,
        st.sampled_from(["Peru", "Chile", "Spanish", "OAS"]),
    )
    names = data.draw(st.lists(places, min_size=1, max_size=3))
    partial = Partial.start(tuple(opened.names.require("entities", name) for name in names))
    while not partial.is_whole:
        steps = onward(graph, partial.reached).items() if partial.may_step else ()
        partial = data.draw(
            st.sampled_from([*(partial.stepped(*s) for s in steps), *partial.endings()])
        )
    phrases, expected = (
        Phrases(opened.graph, opened.names, {}),
        set(opened.graph.entities.spell(partial.reached)),
    )
    assert oracle(spelt(phrases, partial.anchors, partial.trace, "sparql")) == expected
    if len(partial.trace) < 4 or len(names) > 1:  # in a longer path, Cypher uses no edge twice
        assert (
            stored(shared.query(spelt(phrases, partial.anchors, partial.trace, "cypher"), top=0))
            == expected
        )


@pytest.mark.parametrize(
    ("question", "fault", "cause"),
    [
        ("what is the capital?", QueryError, "names no entity"),
        ("capital of [Peruu]", UnknownNameError, "Did you mean 'Peru'"),
        ("which countries don't border Peru?", QueryError, "asks for negation"),
        ("which countries border Peru or Spain?", QueryError, "asks for alternatives"),
        ("How many countries border Peru?", QueryError, "asks for a count"),
        ("the largest country that borders Peru", QueryError, "asks for a comparison"),
        ("does Peru border Chile?", QueryError, "a yes or a no"),
        ("what borders Peru and Atlantis?", UnknownNameError, "Atlantis"),
        ("Peru?", QueryError, "No word of the question fits"),
        ("what borders Peru, Chile, Brazil and Spain", QueryError, "the limit is 3"),
        ("Peru " * 200, QueryError, "500 characters"),
    ],
)
def test_what_cannot_be_read_is_refused(shared, question, fault, cause):
    with pytest.raises(fault, match=cause):
        shared.ask(question)


@given(
    st.lists(
        st.sampled_from(["Peru", "[", "]", "capital", "xx", "?", "[Chile]"]) | st.text(max_size=4),
        max_size=6,
    )
)
@settings(max_examples=40)
def test_any_text_is_answered_or_refused(shared, words):
    try:
        assert shared.ask(" ".join(words), top=0).query.count("SELECT") == 1
    except Error as error:
        assert str(error).endswith((".", "?"))  # noqa: PT017


def test_names_stay_text_and_namesakes_are_told(ws, save):
    hostile = 'A"}) MATCH (x) RETURN x //> }'
    ws.sync(
        save(
            "g.tsv",
            tsv(
                [
                    (hostile, "wrote", "b"),
                    ("x:Ann", "wrote", "c"),
                    ("y:Ann", "owns", "d"),
                    ("e", "knows", "C"),
                    ("f", "knows", "C++"),
                    ("g", "wrote", "story"),
                ]
            ),
        )
    )
    for language in ("sparql", "cypher"):
        assert stored(ws.ask(f"what did [{hostile}] write?", language=language)) == {"b"}
    assert stored(ws.ask("who wrote the story B?")) == {hostile}
    assert stored(ws.ask("who knows C++?")) == {"f"}
    rows = ws.ask("What does Ann own?")
    assert stored(rows) == {"d"}
    assert "run `kgplugin train`" in rows.notes[0]
    assert "also fits x:Ann" in rows.notes[1]


def test_it_learns_wordings_from_answers_alone_and_keeps_them_over_a_sync(
    world, world_file, oracle, cli, save
):
    wordings = {
        "where does the government of {} sit": ":{} :capital ?x",
        "what do they chat in next door to {}": ":{} :borders/:language ?x",
        "who is in a club with {}": ":{0} :memberOf/^:memberOf ?x FILTER(?x != :{0})",
    }

    def answers(wording, name):
        return oracle(f"SELECT ?x {{ {wordings[wording].format(name)} }}")

    taught = ["Peru", "Chile", "France", "Spain", "Ghana", "Mexico", "Guyana", "Mali"]
    rows = [(w.format(name), "|".join(answers(w, name))) for w in wordings for name in taught]
    report = cli.json(
        "teach", save("pairs.tsv", tsv([*(row for row in rows if row[1]), ("who?", "Peru")]))
    )
    assert (report["wordings"], sum(report["skipped"].values())) == (3, 1)
    world.sync(world_file, save("more.tsv", tsv([("a", "founded", WORLD + "Italy")])))
    for wording in wordings:
        assert stored(world.ask(wording.format("Bolivia"), top=0)) == answers(wording, "Bolivia")
    assert stored(world.ask("which currency has Ecuador?", top=0)) == {WORLD + "USDollar"}

    assert stored(world.ask("who founded the government of Italy", top=0)) == {"a"}

    question = "where does the government of Italy sit"
    assert "RETURN DISTINCT answer" in cli("ask", question, "--language", "cypher").stdout
    printed = cli("ask", question, "--format", "json", "--language", "sparql")
    assert json.loads(printed.stdout)[0]["answer"] == WORLD + "Rome"
    assert ":Italy :capital ?answer" in printed.stderr
    with pytest.raises(UsageError, match="1 have no answer in the graph"):
        world.teach([("capital of Peru", ["Atlantis"])])
    assert stored(world.ask(question, top=0)) == {WORLD + "Rome"}


@pytest.mark.parametrize(
    "text",
    [
        "who, then?\ta|b\tanything\nwhat\tc\n",
        "\ufeffMy questions\r\n\r\nANSWERS;Question\r\na | b;who, then?\r\n;\r\nc;what\r\n",
        'question,answer\n"who, then?",a|b\nwhat,c',
        ',"who, then?",,a|b\n,what,,c',
    ],
)
def test_pairs_are_read_as_people_save_them(save, text):
    assert read_questions(save("pairs.csv", text)) == [("who, then?", ["a", "b"]), ("what", ["c"])]
    with pytest.raises(SourceError, match=r"line \d: expected a question"):
        read_questions(save("pairs.csv", "question,answers\nwho,a,b\n"))


@settings(max_examples=25)
@given(st.lists(st.text() | st.text("who Acted é[SEP]"), min_size=1, max_size=5))
@example(["", "capital", "who acted in xx", "what language is spoken " * 100])
def test_the_encoder_in_numpy_gives_its_own_librarys_vectors(texts):
    theirs, ours = open_encoder(DEFAULT), MiniLm.downloaded()
    np.testing.assert_allclose(ours.vectors_of(texts), theirs.vectors_of(texts), atol=1e-5)
    for found, expected in zip(ours.tokens_of(texts), theirs.tokens_of(texts), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4, strict=True)


def test_an_untaught_question_imports_no_torch_and_a_folder_reads_it_alike(
    world, tmp_path, monkeypatch
):
    open_encoder(DEFAULT)._model.save(str(tmp_path / "encoder"))
    question = "Which languages are spoken in the countries that border Peru?"
    script = (
        f"import sys, kgplugin; print(kgplugin.Workspace(sys.argv[1]).ask({question!r}).query); "
        "sys.exit('torch' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, world.path], text=True)
    monkeypatch.setenv("KGPLUGIN_ENCODER", str(tmp_path / "encoder"))
    assert printed == f"{world.ask(question).query}\n"


def test_an_encoder_that_cannot_be_loaded_is_named(world, tmp_path, monkeypatch):
    monkeypatch.setenv("KGPLUGIN_ENCODER", str(tmp_path / "no" / "such"))
    with pytest.raises(UsageError, match="set KGPLUGIN_ENCODER to a folder"):
        world.ask("capital of Peru")


@given(st.lists(st.text() | st.text("aZ9 _-+\n")))
def test_the_index_of_names_folds_them_as_a_question_does(names):
    assert _keyed(column(names), None)[0].to_pylist() == [*map(_key, names)]
