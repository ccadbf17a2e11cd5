"""The commands that ask."""

import json
from typing import TYPE_CHECKING, Any

import click

import kgplugin
from kgplugin.cli.shared import (
    BEAM,
    CQD,
    DRY_RUN,
    EXPLAIN,
    MATERIALIZE,
    MIN_SCORE,
    MODEL,
    RELATIONS,
    TO,
    TOP,
    TYPE,
    Result,
    reporting,
)

if TYPE_CHECKING:
    from kgplugin import Workspace


def _parameter(text: str) -> tuple[str, Any]:
    name, sign, value = text.partition("=")
    if not sign:
        raise click.UsageError(f"--param takes NAME=VALUE, not {text!r}.")
    try:
        return name, json.loads(value, parse_constant=str)
    except (ValueError, RecursionError):
        return name, value


@click.command()
@click.option("--head", metavar="ENTITY")
@click.option("--relation")
@click.option("--tail", metavar="ENTITY")
@TOP
@MIN_SCORE
@TYPE
@EXPLAIN
@MODEL
@reporting
def predict(workspace: "Workspace", **arguments: Any) -> Result:
    """List new links that fit the parts given, best first. Ids and names both work."""
    return workspace.predict(**arguments)


@click.command()
@click.argument("text", required=False)
@click.option(
    "--file", type=click.File(encoding="utf-8-sig"), help="Read the query from here, or -."
)
@TOP
@MIN_SCORE
@click.option(
    "--param", multiple=True, metavar="NAME=VALUE", help="A Cypher parameter, as JSON or text."
)
@MODEL
@click.option(
    "--explain", is_flag=True, help="Show every row's edges, and what is behind the guesses."
)
@click.option("--plan", is_flag=True, help="Show the steps and their cost, and predict nothing.")
@BEAM
@CQD
@click.option("--timeout", metavar="2m", help="Stop after this long.  [default: 2m]")
@click.option("--write", is_flag=True, help="Write the rows' guesses that reach --min-score (0.5).")
@RELATIONS
@DRY_RUN
@MATERIALIZE
@TO
@reporting
def query(
    workspace: "Workspace", text: str | None, file: Any, param: tuple[str, ...], **arguments: Any
) -> Result:
    """Answer SPARQL or Cypher: stored rows, then predicted ones.

    With --top 0 it answers as the database would, and needs no model.
    """
    if (text is None) == (file is None):
        raise click.UsageError("Give the query either as TEXT or with --file.")
    try:
        text = file.read() if text is None else text
    except UnicodeDecodeError as error:
        raise kgplugin.QueryError(f"{file.name} is not UTF-8 text. Save it as UTF-8.") from error
    return workspace.query(text, parameters=dict(map(_parameter, param)), **arguments)


@click.command()
@click.argument("question")
@TOP
@MIN_SCORE
@MODEL
@EXPLAIN
@click.option(
    "--language",
    type=click.Choice(["sparql", "cypher"]),
    help="Of the query; by default SPARQL for RDF, else Cypher.",
)
@reporting
def ask(workspace: "Workspace", **arguments: Any) -> Result:
    """Answer a question in words, and show the query that it became."""
    return workspace.ask(**arguments)


@click.command()
@RELATIONS
@click.option("--kind", type=click.Choice(["all", "paths", "constants"]), default="all")
@click.option("--top", type=int, default=20, show_default=True, help="Most rules.")
@MODEL
@reporting
def rules(workspace: "Workspace", **arguments: Any) -> Result:
    """List the model's surest rules."""
    return workspace.rules(**arguments)


@click.command()
@click.option("--entity", help="Only this entity's facts, by default the most plausible first.")
@RELATIONS
@click.option(
    "--order", type=click.Choice(["least", "most"]), help="Which plausibility comes first."
)
@click.option("--top", type=int, default=20, show_default=True, help="Most facts.")
@EXPLAIN
@MODEL
@reporting
def audit(workspace: "Workspace", **arguments: Any) -> Result:
    """List the least plausible stored facts, each scored as if it were not stored."""
    return workspace.audit(**arguments)


@click.command()
@click.argument("entity")
@click.option("--top", type=int, default=10, show_default=True, help="Most entities.")
@TYPE
@MODEL
@reporting
def similar(workspace: "Workspace", **arguments: Any) -> Result:
    """List the entities most like ENTITY."""
    return workspace.similar(**arguments)
