"""The commands that can change a store."""

from typing import TYPE_CHECKING, Any

import click

from kgplugin.cli.shared import (
    DRY_RUN,
    MATERIALIZE,
    MIN_SCORE,
    MODEL,
    RELATIONS,
    TO,
    Result,
    reporting,
)

if TYPE_CHECKING:
    from kgplugin import Workspace


@click.command()
@RELATIONS
@click.option("--type", multiple=True, help="Only links with an end of this type; may be repeated.")
@click.option("--min-score", type=float, metavar="P", help="Lowest score to write.  [default: 0.5]")
@click.option("--top", type=int, help="Most links for a head and relation.  [default: 10]")
@DRY_RUN
@MATERIALIZE
@TO
@MODEL
@reporting
def write(workspace: "Workspace", **arguments: Any) -> Result:
    """Write predicted links back, apart from the facts."""
    return workspace.write(**arguments)


@click.command()
@reporting
def runs(workspace: "Workspace") -> Result:
    """List the writes, the latest first."""
    return workspace.runs()


@click.command()
@click.argument("run")
@reporting
def undo(workspace: "Workspace", run: str) -> Result:
    """Remove exactly what a write's RUN wrote."""
    return workspace.undo(run)


@click.command()
@click.option("--head", metavar="ENTITY", required=True)
@click.option("--relation", required=True)
@click.option("--tail", metavar="ENTITY", required=True)
@reporting
def accept(workspace: "Workspace", **arguments: Any) -> Result:
    """Make a link a fact in the store, and remove our copies of it."""
    return workspace.accept(**arguments)


@click.command()
@click.option("--head", metavar="ENTITY")
@click.option("--relation")
@click.option("--tail", metavar="ENTITY")
@click.option("--clear", is_flag=True, help="Allow the link again; without one, all of them.")
@reporting
def reject(workspace: "Workspace", **arguments: Any) -> Result:
    """Remove our copies of a link, and never propose it again. Without one, list them."""
    return workspace.reject(**arguments)


@click.command()
@click.argument("left")
@click.argument("right")
@click.option(
    "--pairs", metavar="FILE", help="Known pairs in two columns, beside any same-as links."
)
@click.option("--top", type=int, help="List this many candidates for each, rather than one to one.")
@MIN_SCORE
@click.option("--relation", help="By default owl:sameAs between IRIs, else SAME_AS.")
@click.option("--seed", type=int, default=0, show_default=True)
@click.option("--write", is_flag=True, help="Write the pairs that reach --min-score (0.5).")
@DRY_RUN
@MATERIALIZE
@TO
@reporting
def align(workspace: "Workspace", **arguments: Any) -> Result:
    """Match the entities of LEFT and RIGHT that are the same, from a few known pairs.

    Each is a SOURCE as for sync, or else type:NAME,NAME for a part of the synced graph.
    """
    return workspace.align(**arguments)
