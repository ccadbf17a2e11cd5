"""Answers a query, plans it, or picks the links to write from its answers."""

from collections.abc import Collection
from threading import Event
from typing import Any

from kgplugin.algebra.expressions import RESERVED
from kgplugin.algebra.parse import parse
from kgplugin.engine.answers import Request
from kgplugin.engine.facts import Facts
from kgplugin.engine.limits import MOST_ROWS, MOST_SCORES, Limits
from kgplugin.engine.plans import COLUMNS, plan_of
from kgplugin.engine.selector import Wishes
from kgplugin.models.predictor import scanned_by
from kgplugin.models.probability import LinkModel
from kgplugin.options import QueryOptions, check
from kgplugin.results import Report, Rows
from kgplugin_connectors.errors import UsageError


def request(
    facts: Facts,
    text: str,
    options: QueryOptions,
    stop: Event | None = None,
    federated: bool = False,
) -> Request:
    """The query's own `kg:` options override the others."""
    query = parse(text, federated)
    if query.options:
        options = check(QueryOptions, dict(options) | dict(query.options), "kg:query")
    if query.form != "rows" and (query.options or {}).get("top") and options.min_score is None:
        raise UsageError(
            f"{query.form.upper()} cannot mark a guess, so it needs kg:minScore. Add it."
        )
    asks = query.options is not None or options.model_fields_set & {"top", "min_score", "model"}
    # A federated result has no column to mark a guess with, unless the query names one.
    top = (
        options.top
        if not federated or asks or set(RESERVED) & {*query.shown, *query.select.reads}
        else 0
    )
    cost, rows = options.max_cost or MOST_SCORES, options.max_rows or MOST_ROWS
    wishes, limits = (
        Wishes(top, options.min_score, options.beam, options.cqd),
        Limits(options.timeout, cost, rows, stop),
    )
    return Request(facts, query, wishes, options.parameters, limits, options.model)


def check_writing(asked: Request, write: bool, plan: bool, writing: Collection[str]) -> None:
    if writing and not write:
        flags = " and ".join(f"--{name.replace('_', '-')}" for name in writing)
        raise UsageError(f"{flags} can only shape a write. Add --write.")
    if write and asked.query.select.groups is not None and asked.wishes.min_score is None:
        raise UsageError("Aggregates count no guesses, so there is none to write. Add --min-score.")
    if write and (plan or not asked.predicts):
        raise UsageError(
            "--write needs predicted rows. Leave out --plan and --top 0, and give ASK or CONSTRUCT "
            "a --min-score."
        )


def plan(asked: Request, model: LinkModel | None) -> Report:
    scanned = scanned_by(model.predictor) if model else 0
    steps = plan_of(asked.rehearse(model, limited=False), scanned)
    cost = sum(step["cost"] for step in steps)
    return Report(
        language=asked.query.language,
        questions=sum(step["questions"] for step in steps),
        cost=cost,
        limit=asked.limits.cost,
        refused=cost > asked.limits.cost,
        steps=Rows(steps, COLUMNS),
    )


def guesses_in(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [edge for row in rows for edge in row["_evidence"] if edge["predicted"]]


def links_to_write(
    rows: list[dict[str, Any]], relations: Collection[str], min_score: float
) -> list[dict[str, Any]]:
    """Each once, best first."""
    links: dict[tuple[str, ...], dict[str, Any]] = {}
    for edge in sorted(guesses_in(rows), key=lambda edge: -edge["score"]):
        if edge["score"] >= min_score and (not relations or edge["relation"] in relations):
            link = {key: edge[key] for key in ("head", "relation", "tail", "score")}
            links.setdefault(tuple(link.values())[:3], link)
    return list(links.values())
