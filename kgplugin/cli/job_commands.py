"""The commands that do the whole job."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import kgplugin
from kgplugin.cli.reading import read_options
from kgplugin.cli.shared import PORT, SOURCES, Result, reporting

if TYPE_CHECKING:
    from kgplugin import Workspace


@click.command()
@click.option("--keep", metavar="DIR", help="Leave the store and the workspace in this new folder.")
@click.option("--format", "style", type=click.Choice(["table", "json"]), default="table")
@click.option("--serve", is_flag=True, help="Then open the console on it, until Ctrl-C.")
@PORT
def demo(keep: str | None, style: str, serve: bool, port: int | None) -> None:
    """Run the whole job on a small example graph, in an embedded Oxigraph store."""
    from kgplugin.cli.tour import tour

    if port is not None and not serve:
        raise click.UsageError("--port is the console's. Add --serve.")
    tour(Path(keep) if keep else None, style, serve, port)


@click.command()
@click.argument("file", default="kgplugin.yaml")
@reporting
def run(workspace: "Workspace", file: str) -> Result:
    """Sync, train, evaluate and write, as a YAML FILE says (kgplugin.yaml)."""
    return workspace.run(file)


@click.command()
@SOURCES
@read_options
@click.option("--host", help="Any but loopback needs a token.  [default: 127.0.0.1]")
@PORT
@click.option("--allow-host", multiple=True, metavar="NAME", help="A name that a proxy gives it.")
@click.option("--timeout", metavar="1m", help="The longest that a query may run.  [default: 1m]")
@click.option("--max-body", type=int, help="Bytes in a request.  [default: 4000000]")
@click.option("--max-cost", type=int, help="Links that a query may score.  [default: 200000000]")
@click.option("--max-rows", type=int, help="Rows in a result.  [default: 100000]")
@click.option("--max-requests", type=int, help="Queries running or waiting.  [default: 64]")
@click.pass_context
def serve(context: click.Context, /, **arguments: Any) -> None:
    """Serve the console, a JSON API, a SPARQL endpoint and the Neo4j procedures.

    Its sync jobs read each SOURCE, by default those of the last sync. Tokens come from
    KGPLUGIN_READ_TOKEN and KGPLUGIN_WRITE_TOKEN.
    """
    from kgplugin.service.server import serve
    from kgplugin.service.settings import Settings

    serve(kgplugin.Workspace(context.find_root().params["workspace"]), Settings.of(**arguments))
