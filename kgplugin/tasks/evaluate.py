"""Evaluates a model as the options say."""

from typing import Any

from kgplugin.evaluation.ranks import best_and_worst_ranks
from kgplugin.evaluation.reliability import reliability
from kgplugin.evaluation.report import Exam
from kgplugin.evaluation.sampled import sampled_metrics
from kgplugin.graph.names import Names
from kgplugin.graph.snapshot import Snapshot
from kgplugin.graph.splits import Splits
from kgplugin.models.catalogue import FOR_NEW_ENTITIES, INDUCTIVE
from kgplugin.models.trained import TrainedModel
from kgplugin.options import EvaluateOptions
from kgplugin.progress import OnProgress, Progress
from kgplugin.results import Report, Rows
from kgplugin_connectors.errors import UsageError
from kgplugin_connectors.files import user_path


def evaluate(
    name: str,
    trained: TrainedModel,
    graph: Snapshot,
    options: EvaluateOptions,
    on_progress: OnProgress,
) -> dict[str, Any]:
    if options.queries:
        from kgplugin.tasks.benchmark_queries import evaluate_queries

        return {"model": name, **evaluate_queries(trained, graph, options, on_progress)}
    page = user_path(options.report) if options.report else None
    if page and not page.parent.is_dir():
        raise UsageError(f"There is no folder {page.parent} for the report. Make it first.")
    names, model = Names(graph), trained.bind(graph, hide_held_out=True)
    relations = [names.require("relations", r) for r in options.relation or trained.card["focus"]]
    splits = Splits(*(trained.recode(part, graph) for part in vars(trained.splits).values()))
    exam = Exam(graph, splits, relations, options.count)
    on_progress(Progress("Ranking", 0))
    bounds = best_and_worst_ranks(model.predictor, exam.asked, exam.known)
    report = {
        "model": name,
        **exam.report(bounds.mean(axis=0)),
        "calibrated": trained.card["calibrated"],
    }
    if options.on and report["unseen"] and trained.card["kind"] not in INDUCTIVE:
        cause = f"{trained.card['kind']} cannot score entities that it was not trained on."
        note = f"{cause} Links with one count as wrong. {FOR_NEW_ENTITIES}"
        report["notes"] = [*report.get("notes", []), note]
    if relations:
        report["relations"] = [graph.relations[code] for code in relations]
    if options.sampled:
        report |= sampled_metrics(model.predictor, exam.asked, exam.known)
    if options.metrics:
        from kgplugin.evaluation.table import metric_table

        report["metrics"] = metric_table(exam, model.predictor, bounds, options)
    if options.classification:
        from kgplugin.evaluation.classification import classification_metrics, labelled_scores

        report["classification"] = Report(
            classification_metrics(*labelled_scores(exam, model.links))
        )
    if options.parts:
        parts = {"embedding": model.embedding, "rules": model.judge}
        report["parts"] = {part: exam.mrr(alone) for part, alone in parts.items() if alone}
    if page:
        from kgplugin.evaluation.page import write_page

        on_progress(Progress("Checking the scores", 0))
        bands = reliability(exam, model.links)
        report["reliability"] = Rows(bands, ["from", "sampled", "links", "score", "true"])
        shown = {id_: names.shown("relations", n) for n, id_ in enumerate(graph.relations.all)}
        write_page(page, report, trained.card, shown)
        report["report"] = str(page)
    return report
