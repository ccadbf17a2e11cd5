"""The commands that pull and describe the graph."""

from typing import TYPE_CHECKING, Any

import click

from kgplugin.cli.reading import read_options
from kgplugin.cli.shared import SOURCES, Result, reporting

if TYPE_CHECKING:
    from kgplugin import Workspace


@click.command()
@SOURCES
@read_options
@click.option(
    "--timeout", metavar="2m", help="How long an endpoint may stay silent.  [default: 2m]"
)
@reporting
def sync(workspace: "Workspace", sources: tuple[str, ...], **arguments: Any) -> Result:
    """Pull a snapshot of a graph. With no SOURCE, repeat the last sync.

    \b
    SOURCE is one of:
      bolt://HOST:7687   Neo4j, with NEO4J_USERNAME and NEO4J_PASSWORD set
      https://HOST/...   a SPARQL endpoint; SPARQL_USERNAME and SPARQL_PASSWORD,
                         or SPARQL_TOKEN, if it needs them
      oxigraph:DIR       an embedded Oxigraph store
      FILE               RDF, TSV or CSV, plain or compressed, or Parquet
      FOLDER             train, valid and test files
      dataset:NAME       a public data set, such as dataset:codex-s
    """
    return workspace.sync(*sources, **arguments)


@click.command()
@reporting
def info(workspace: "Workspace") -> Result:
    """Describe the snapshot."""
    return workspace.info()


@click.command("split-inductive")
@click.argument("folder")
@click.option("--share", type=float, default=0.3, show_default=True, help="Entities that are new.")
@click.option("--holdout", type=float, default=0.1, show_default=True, help="As for train.")
@click.option("--seed", type=int, default=0, show_default=True)
@reporting
def split_inductive(workspace: "Workspace", **arguments: Any) -> Result:
    """Cut the graph into two with different entities, in a new FOLDER, for `evaluate --on`."""
    return workspace.split_inductive(**arguments)
