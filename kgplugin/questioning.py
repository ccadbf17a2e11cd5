"""The steps behind `ask` and `teach`."""

import os
from collections.abc import Iterable, Mapping
from threading import Event
from time import monotonic
from typing import Any

from kgplugin.asking import Querying
from kgplugin.options import AskOptions, check
from kgplugin.progress import OnProgress
from kgplugin.questions.interpreter import Interpreter
from kgplugin.questions.spelling import spelt
from kgplugin.results import Report, Rows
from kgplugin.storage.home import Home, OpenGraph
from kgplugin.tasks.phrases import Phrases
from kgplugin_connectors.errors import UsageError
from kgplugin_connectors.files import user_path


def _interpreter(home: Home, opened: OpenGraph) -> Interpreter:
    folder, kept = home.catalog.current().lessons, opened.interpreter
    if kept is None or kept[0] != folder:
        kept = opened.interpreter = folder, Interpreter(opened.graph, opened.names, home.lessons())
    interpreter: Interpreter = kept[1]
    return interpreter


def ask(home: Home, given: Mapping[str, Any], nodes: bool, stop: Event | None) -> Rows:
    wanted, opened, contents = check(AskOptions, given), home.open_graph(), home.catalog.current()
    options = wanted.model_dump(exclude={"question", "language", "explain"}, exclude_unset=True)
    notes, graph, names = [], opened.graph, opened.names
    if wanted.top and not (contents.models or wanted.model):
        options["top"] = 0
        notes.append("These are the stored answers. For predicted ones, run `kgplugin train`.")
    model = home.open_model(opened, wanted.model).links if options["top"] else None
    meant = _interpreter(home, opened).interpret(wanted.question, model)
    language = wanted.language or ("sparql" if "://" in graph.relations[0] else "cypher")
    phrases = Phrases(graph, names, contents.keys)
    text = spelt(phrases, meant.reading.anchors, meant.trace, language)
    if others := ", ".join(graph.entities[code] for code in meant.reading.namesakes):
        notes.append(f"A name also fits {others}. To ask of one, put its id in [square brackets].")
    if ignored := ", ".join(map(repr, meant.reading.ignored)):
        notes.append(f"Not taken as a name: {ignored}. If it is one, put every name in [brackets].")
    rows = Querying(home, text, options, stop).rows(wanted.explain, nodes)
    return Rows(rows, rows.columns, rows.model, [*rows.notes, *notes], query=text)


def teach(home: Home, sources: Iterable[Any], on_progress: OnProgress) -> Report:
    from kgplugin.questions.teaching import teach
    from kgplugin_connectors.tables.questions import read_questions

    started, opened, pairs = monotonic(), home.open_graph(), list[tuple[str, list[str]]]()
    for source in sources:
        is_file = isinstance(source, str | os.PathLike)
        pairs += read_questions(user_path(source)) if is_file else _checked(source)
    if not pairs:
        raise UsageError("There is nothing to learn from. Give a file of questions and answers.")
    lessons, report = teach(Interpreter(opened.graph, opened.names, None), pairs, on_progress)
    home.commit_lessons(lessons)
    return Report(report, seconds=round(monotonic() - started, 2))


def _checked(pairs: Any) -> list[tuple[str, list[str]]]:
    try:
        listed = (
            (pair["question"], pair["answers"]) if isinstance(pair, Mapping) else pair
            for pair in (pairs.items() if isinstance(pairs, Mapping) else pairs)
        )
        return [
            (str(question), [answers] if isinstance(answers, str) else [*map(str, answers)])
            for question, answers in listed
        ]
    except (TypeError, ValueError, KeyError) as error:
        raise UsageError("Give files, or lists of pairs of a question and its answers.") from error
