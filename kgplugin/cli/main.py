"""The commands. Only click is imported until one runs, so that --help is quick."""

import atexit
import gc
import json
import os
import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import click

import kgplugin
from kgplugin.cli.reading import read_options

if TYPE_CHECKING:
    from kgplugin import Report, Rows, Workspace

Result: TypeAlias = "Report | Rows"

_MODEL = click.option(
    "--model", metavar="NAME", help="The model to use; by default the first trained."
)
_TOP = click.option("--top", type=int, default=10, show_default=True, help="Most predicted rows.")
_MIN_SCORE = click.option("--min-score", type=float, metavar="P", help="Leave out lower scores.")
_RELATIONS = click.option("--relation", multiple=True, help="Only this relation; may be repeated.")
_TYPE = click.option("--type", help="Only entities with this label or class.")
_EXPLAIN = click.option(
    "--explain", is_flag=True, help="Show the rules and paths behind each score."
)


_BEAM = click.option("--beam", type=int, help="Guesses that each step of a search goes on from.")
_CQD = click.option(
    "--cqd", type=click.Choice(["product", "min"]), help="Search as CQD does, with this t-norm."
)
_SPLIT = click.option(
    "--split", type=click.Choice(["valid", "test"]), default="test", help="The queries' split."
)
_DRY_RUN = click.option("--dry-run", is_flag=True, help="List the links, and change nothing.")
_MATERIALIZE = click.option(
    "--materialize", is_flag=True, help="Also assert the links, tagged as ours."
)
_TO = click.option(
    "--to", metavar="TARGET", help="A file or store; by default the store that was synced."
)
_SOURCES = click.argument("sources", metavar="[SOURCE]...", nargs=-1)
_PORT = click.option("--port", type=int, help="0 takes any free one.  [default: 7433]")


def _parameter(text: str) -> tuple[str, Any]:
    name, sign, value = text.partition("=")
    if not sign:
        raise click.UsageError(f"--param takes NAME=VALUE, not {text!r}.")
    try:
        return name, json.loads(value, parse_constant=str)
    except (ValueError, RecursionError):
        return name, value


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of the job

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except kgplugin.Error as error:
            failure = click.ClickException(str(error))
            failure.exit_code = 2 if isinstance(error, kgplugin.UsageError) else 1  # type: ignore[misc]
            raise failure from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "-w", "--workspace", metavar="DIR", help="Default: $KGPLUGIN_WORKSPACE, else ./.kgplugin."
)
@click.version_option(package_name="kgplugin")
def main(workspace: str | None) -> None:
    """Learn from a graph database, find the links that it is missing, and write them back.

    Start with `kgplugin demo`.
    """


def console() -> None:
    """Runs the command in a process of its own, which is ours to tune."""
    # On a busy machine, OpenMP's default of a long spin between steps halves training speed.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "5000")
    # Collecting torch's objects on the way out takes half a second, but triton reports any left.
    atexit.register(lambda: None if "triton" in sys.modules else gc.freeze())
    main()


def _reporting(verb: Callable[..., Result]) -> Callable[..., None]:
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


@main.command()
@click.option("--keep", metavar="DIR", help="Leave the store and the workspace in this new folder.")
@click.option("--format", "style", type=click.Choice(["table", "json"]), default="table")
@click.option("--serve", is_flag=True, help="Then open the console on it, until Ctrl-C.")
@_PORT
def demo(keep: str | None, style: str, serve: bool, port: int | None) -> None:
    """Run the whole job on a small example graph, in an embedded Oxigraph store."""
    from kgplugin.cli.tour import tour

    if port is not None and not serve:
        raise click.UsageError("--port is the console's. Add --serve.")
    tour(Path(keep) if keep else None, style, serve, port)


@main.command()
@_SOURCES
@read_options
@click.option(
    "--timeout", metavar="2m", help="How long an endpoint may stay silent.  [default: 2m]"
)
@_reporting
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
    """
    return workspace.sync(*sources, **arguments)


@main.command()
@_reporting
def info(workspace: "Workspace") -> Result:
    """Describe the snapshot."""
    return workspace.info()


@main.command()
@click.option(
    "--model",
    metavar="KIND",
    help="auto (the default: an embedding with rules), rules, complex, distmult, transe, rotate, "
    "nbfnet, cbgnn, nodepiece, inductivenodepiece, inductivenodepiecegnn, rgcn, compgcn, gqe, "
    "query2box, betae, kgtransformer.",
)
@click.option("--name", help="The name to save it under; by default its kind.")
@click.option("--time", metavar="10m", help="Finish within this time.")
@click.option("--epochs", type=int, help="Train this long, rather than until validation stalls.")
@click.option("--dim", type=int, help="Real numbers per entity.")
@click.option("--negatives", type=int, help="Negatives shared by a batch; at most all entities.")
@click.option("--seed", type=int, help="The same seed gives the same model.  [default: 0]")
@click.option(
    "--set", "settings", multiple=True, metavar="NAME=VALUE", help="A network's own setting."
)
@click.option("--device", default="auto", help="auto, cpu, cuda or cuda:N.")
@click.option("--resume", is_flag=True, help="Go on from where training was interrupted.")
@click.option("--update", is_flag=True, help="Only learn what has changed, from the saved model.")
@click.option("--relation", multiple=True, help="Focus on this relation; may be repeated.")
@click.option(
    "--holdout", type=float, metavar="SHARE", help="Links to validate on, and again to test on."
)
@click.option(
    "--split-by", metavar="PROPERTY", help="Hold out the newest links, by this edge property."
)
@_reporting
def train(workspace: "Workspace", **arguments: Any) -> Result:
    """Train a model and save it."""
    try:
        return workspace.train(**arguments)
    except KeyboardInterrupt:
        raise kgplugin.Error("Interrupted. To go on, repeat the command with --resume.") from None


@main.command()
@_MODEL
@click.option("--on", metavar="FOLDER", help="Measure on this folder's train and test files.")
@_RELATIONS
@click.option(
    "--report", metavar="FILE.html", help="Also write a page, with a check of the scores."
)
@click.option("--queries", metavar="FOLDER", help="Measure on these benchmark queries instead.")
@_SPLIT
@click.option("--count", type=int, help="Only the first queries of each shape.")
@_BEAM
@_CQD
@click.option("--parts", is_flag=True, help="Also measure the embedding and the rules alone.")
@click.option("--sampled", is_flag=True, help="Also give AUC-PR, and Hits@10 among 50 candidates.")
@_reporting
def evaluate(workspace: "Workspace", **arguments: Any) -> Result:
    """Rank the test links: filtered, in both directions."""
    return workspace.evaluate(**arguments)


@main.command()
@click.option("--head", metavar="ENTITY")
@click.option("--relation")
@click.option("--tail", metavar="ENTITY")
@_TOP
@_MIN_SCORE
@_TYPE
@_EXPLAIN
@_MODEL
@_reporting
def predict(workspace: "Workspace", **arguments: Any) -> Result:
    """List new links that fit the parts given, best first. Ids and names both work."""
    return workspace.predict(**arguments)


@main.command()
@click.argument("text", required=False)
@click.option(
    "--file", type=click.File(encoding="utf-8-sig"), help="Read the query from here, or -."
)
@_TOP
@_MIN_SCORE
@click.option(
    "--param", multiple=True, metavar="NAME=VALUE", help="A Cypher parameter, as JSON or text."
)
@_MODEL
@click.option(
    "--explain", is_flag=True, help="Show every row's edges, and what is behind the guesses."
)
@click.option("--plan", is_flag=True, help="Show the steps and their cost, and predict nothing.")
@_BEAM
@_CQD
@click.option("--timeout", metavar="2m", help="Stop after this long.  [default: 2m]")
@click.option("--write", is_flag=True, help="Write the rows' guesses that reach --min-score (0.5).")
@_RELATIONS
@_DRY_RUN
@_MATERIALIZE
@_TO
@_reporting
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


@main.command()
@click.argument("question")
@_TOP
@_MIN_SCORE
@_MODEL
@_EXPLAIN
@click.option(
    "--language",
    type=click.Choice(["sparql", "cypher"]),
    help="Of the query; by default SPARQL for RDF, else Cypher.",
)
@_reporting
def ask(workspace: "Workspace", **arguments: Any) -> Result:
    """Answer a question in words, and show the query that it became."""
    return workspace.ask(**arguments)


@main.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@_reporting
def teach(workspace: "Workspace", files: tuple[str, ...]) -> Result:
    """Teach `ask` from tables of questions and their answers, with | between answers."""
    return workspace.teach(*files)


@main.command("sample-queries")
@click.argument("folder")
@click.option("--count", type=int, default=200, show_default=True, help="Queries of each shape.")
@click.option("--shape", multiple=True, help="Only this shape, such as 2p or pin; may be repeated.")
@_SPLIT
@click.option("--seed", type=int, default=0, show_default=True)
@_MODEL
@_reporting
def sample_queries(workspace: "Workspace", **arguments: Any) -> Result:
    """Write queries of 14 shapes into a new FOLDER, for `evaluate --queries`."""
    return workspace.sample_queries(**arguments)


@main.command("split-inductive")
@click.argument("folder")
@click.option("--share", type=float, default=0.3, show_default=True, help="Entities that are new.")
@click.option("--holdout", type=float, default=0.1, show_default=True, help="As for train.")
@click.option("--seed", type=int, default=0, show_default=True)
@_reporting
def split_inductive(workspace: "Workspace", **arguments: Any) -> Result:
    """Cut the graph into two with different entities, in a new FOLDER, for `evaluate --on`."""
    return workspace.split_inductive(**arguments)


@main.command()
@_RELATIONS
@click.option("--type", multiple=True, help="Only links with an end of this type; may be repeated.")
@click.option("--min-score", type=float, metavar="P", help="Lowest score to write.  [default: 0.5]")
@click.option("--top", type=int, help="Most links for a head and relation.  [default: 10]")
@_DRY_RUN
@_MATERIALIZE
@_TO
@_MODEL
@_reporting
def write(workspace: "Workspace", **arguments: Any) -> Result:
    """Write predicted links back, apart from the facts."""
    return workspace.write(**arguments)


@main.command()
@_reporting
def runs(workspace: "Workspace") -> Result:
    """List the writes, the latest first."""
    return workspace.runs()


@main.command()
@click.argument("run")
@_reporting
def undo(workspace: "Workspace", run: str) -> Result:
    """Remove exactly what a write's RUN wrote."""
    return workspace.undo(run)


@main.command()
@click.option("--head", metavar="ENTITY", required=True)
@click.option("--relation", required=True)
@click.option("--tail", metavar="ENTITY", required=True)
@_reporting
def accept(workspace: "Workspace", **arguments: Any) -> Result:
    """Make a link a fact in the store, and remove our copies of it."""
    return workspace.accept(**arguments)


@main.command()
@click.option("--head", metavar="ENTITY")
@click.option("--relation")
@click.option("--tail", metavar="ENTITY")
@click.option("--clear", is_flag=True, help="Allow the link again; without one, all of them.")
@_reporting
def reject(workspace: "Workspace", **arguments: Any) -> Result:
    """Remove our copies of a link, and never propose it again. Without one, list them."""
    return workspace.reject(**arguments)


@main.command()
@_RELATIONS
@click.option("--kind", type=click.Choice(["all", "paths", "constants"]), default="all")
@click.option("--top", type=int, default=20, show_default=True, help="Most rules.")
@_MODEL
@_reporting
def rules(workspace: "Workspace", **arguments: Any) -> Result:
    """List the model's surest rules."""
    return workspace.rules(**arguments)


@main.command()
@click.option("--entity", help="Only this entity's facts, by default the most plausible first.")
@_RELATIONS
@click.option(
    "--order", type=click.Choice(["least", "most"]), help="Which plausibility comes first."
)
@click.option("--top", type=int, default=20, show_default=True, help="Most facts.")
@_EXPLAIN
@_MODEL
@_reporting
def audit(workspace: "Workspace", **arguments: Any) -> Result:
    """List the least plausible stored facts, each scored as if it were not stored."""
    return workspace.audit(**arguments)


@main.command()
@click.argument("entity")
@click.option("--top", type=int, default=10, show_default=True, help="Most entities.")
@_TYPE
@_MODEL
@_reporting
def similar(workspace: "Workspace", **arguments: Any) -> Result:
    """List the entities most like ENTITY."""
    return workspace.similar(**arguments)


@main.command()
@click.argument("file", default="kgplugin.yaml")
@_reporting
def run(workspace: "Workspace", file: str) -> Result:
    """Sync, train, evaluate and write, as a YAML FILE says (kgplugin.yaml)."""
    return workspace.run(file)


@main.command()
@_SOURCES
@read_options
@click.option("--host", help="Any but loopback needs a token.  [default: 127.0.0.1]")
@_PORT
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


@main.command()
@click.argument(
    "action", type=click.Choice(["use", "rollback"]), required=False, metavar="[use|rollback NAME]"
)
@click.argument("name", required=False, metavar="")
@_reporting
def models(workspace: "Workspace", action: str | None, name: str | None) -> Result:
    """List the trained models, choose the default, or go back to a model's previous training."""
    if action and not name:
        raise click.UsageError(f"Name the model, as in `kgplugin models {action} auto`.")
    return workspace.models(**{action: name} if action else {})
