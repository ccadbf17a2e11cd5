"""The options and the printing that several commands share."""

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeAlias

import click

import kgplugin

if TYPE_CHECKING:
    from kgplugin import Report, Rows

Result: TypeAlias = "Report | Rows"

MODEL = click.option(
    "--model", metavar="NAME", help="The model to use; by default the first trained."
)
TOP = click.option("--top", type=int, default=10, show_default=True, help="Most predicted rows.")
MIN_SCORE = click.option("--min-score", type=float, metavar="P", help="Leave out lower scores.")
RELATIONS = click.option("--relation", multiple=True, help="Only this relation; may be repeated.")
TYPE = click.option("--type", help="Only entities with this label or class.")
EXPLAIN = click.option(
    "--explain", is_flag=True, help="Show the rules and paths behind each score."
)


BEAM = click.option("--beam", type=int, help="Guesses that each step of a search goes on from.")
CQD = click.option(
    "--cqd", type=click.Choice(["product", "min"]), help="Search as CQD does, with this t-norm."
)
SPLIT = click.option(
    "--split", type=click.Choice(["valid", "test"]), default="test", help="The queries' split."
)
DRY_RUN = click.option("--dry-run", is_flag=True, help="List the links, and change nothing.")
MATERIALIZE = click.option(
    "--materialize", is_flag=True, help="Also assert the links, tagged as ours."
)
TO = click.option(
    "--to", metavar="TARGET", help="A file or store; by default the store that was synced."
)
SOURCES = click.argument("sources", metavar="[SOURCE]...", nargs=-1)
PORT = click.option("--port", type=int, help="0 takes any free one.  [default: 7433]")


def reporting(verb: Callable[..., Result]) -> Callable[..., None]:
    """Gives the verb a workspace with progress bars, and prints its result."""

    @click.option(
        "--format",
        "style",
        type=click.Choice(["table", "json", "csv"]),
        default="table",
        show_default=True,
    )
    @wraps(verb)
    def command(style: str, **arguments: Any) -> None:
        from kgplugin.cli.bars import progress_bars
        from kgplugin.cli.output import show

        with progress_bars() as on_progress:
            folder = click.get_current_context().find_root().params["workspace"]
            workspace = kgplugin.Workspace(folder, on_progress)
            result = verb(workspace, **arguments)
        show(result, style, workspace, arguments.get("explain", False))

    return command
