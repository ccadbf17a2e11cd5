"""Answers a query, plans it, or picks the links to write from its answers."""

import hashlib
from collections.abc import Collection
from typing import Any

from kgplugin.algebra.parse import parse
from kgplugin.engine.answers import Request
from kgplugin.engine.facts import Facts
from kgplugin.engine.limits import MOST_SCORES, Deadline
from kgplugin.engine.plans import COLUMNS, plan_of
from kgplugin.engine.selector import Wishes
from kgplugin.models.probability import LinkModel
from kgplugin.options import QueryOptions
from kgplugin.results import Report, Rows
from kgplugin_connectors.errors import UsageError


def request(facts: Facts, text: str, options: QueryOptions) -> Request:
    wishes = Wishes(options.top, options.min_score, options.beam)
    return Request(facts, parse(text), wishes, options.parameters, Deadline(options.timeout))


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
    steps = plan_of(asked.rehearse(model, limited=False))
    cost = sum(step["cost"] for step in steps)
    return Report(
        language=asked.query.language,
        questions=sum(step["questions"] for step in steps),
        cost=cost,
        limit=MOST_SCORES,
        refused=cost > MOST_SCORES,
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


def fingerprint(asked: Request) -> str:
    """Tells one query's writes from another's, so that only its own links go stale."""
    given = asked.query.text, sorted(asked.parameters.items())
    return hashlib.sha256(repr(given).encode()).hexdigest()[:16]
