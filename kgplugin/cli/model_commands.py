"""The commands that make, measure and hand out models."""

from typing import TYPE_CHECKING, Any

import click

import kgplugin
from kgplugin.cli.shared import BEAM, CQD, MODEL, RELATIONS, SPLIT, Result, reporting

if TYPE_CHECKING:
    from kgplugin import Workspace


@click.command()
@click.option(
    "--model",
    metavar="KIND",
    help="auto (the default: an embedding with rules), or one from `kgplugin models --kinds`.",
)
@click.option("--name", help="The name to save it under; by default its kind.")
@click.option("--time", metavar="10m", help="Finish within this time.")
@click.option("--epochs", type=int, help="Train this long, rather than until validation stalls.")
@click.option("--dim", type=int, help="Real numbers per entity.")
@click.option("--negatives", type=int, help="Negatives shared by a batch; at most all entities.")
@click.option("--seed", type=int, help="The same seed gives the same model.  [default: 0]")
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="NAME=VALUE",
    help="A setting of the kind, or of its training.",
)
@click.option("--device", default="auto", help="auto, cpu, cuda or cuda:N.")
@click.option("--host-table", is_flag=True, help="Keep the entities' vectors off the GPU.")
@click.option("--estimate", is_flag=True, help="Only report the memory and time that it needs.")
@click.option("--resume", is_flag=True, help="Go on from where training was interrupted.")
@click.option("--update", is_flag=True, help="Only learn what has changed, from the saved model.")
@click.option("--relation", multiple=True, help="Focus on this relation; may be repeated.")
@click.option(
    "--holdout", type=float, metavar="SHARE", help="Links to validate on, and again to test on."
)
@click.option(
    "--split-by", metavar="PROPERTY", help="Hold out the newest links, by this edge property."
)
@reporting
def train(workspace: "Workspace", **arguments: Any) -> Result:
    """Train a model and save it."""
    try:
        report = workspace.train(**arguments)
    except KeyboardInterrupt:
        raise kgplugin.Error("Interrupted. To go on, repeat the command with --resume.") from None
    if "rank" in report:  # the leader's is the one result
        raise click.exceptions.Exit
    return report


@click.command()
@MODEL
@click.option("--on", metavar="FOLDER", help="Measure on this folder's train and test files.")
@RELATIONS
@click.option(
    "--report", metavar="FILE.html", help="Also write a page, with a check of the scores."
)
@click.option("--queries", metavar="FOLDER", help="Measure on these benchmark queries instead.")
@SPLIT
@click.option("--count", type=int, help="Test links to sample; or the first queries of each shape.")
@BEAM
@CQD
@click.option("--parts", is_flag=True, help="Also measure the embedding and the rules alone.")
@click.option("--sampled", is_flag=True, help="Also give AUC-PR, and Hits@10 among 50 candidates.")
@click.option("--metrics", is_flag=True, help="Also give every rank-based metric, for each side.")
@click.option(
    "--ties",
    type=click.Choice(["realistic", "optimistic", "pessimistic"]),
    default="realistic",
    help="How --metrics ranks equal scores.",
)
@click.option(
    "--average",
    type=click.Choice(["micro", "macro"]),
    default="micro",
    help="Whether --metrics weighs each link alike, or each question.",
)
@click.option(
    "--hits", type=int, multiple=True, metavar="K", help="For --metrics; may be repeated."
)
@click.option("--rivals", type=int, help="For --metrics: rank among this many sampled entities.")
@click.option("--classification", is_flag=True, help="Also give ROC AUC, F1 and their like.")
@reporting
def evaluate(workspace: "Workspace", **arguments: Any) -> Result:
    """Rank the test links: filtered, in both directions."""
    return workspace.evaluate(**arguments)


@click.command()
@click.argument(
    "action",
    type=click.Choice(["use", "rollback", "export"]),
    required=False,
    metavar="[use|rollback|export NAME]",
)
@click.argument("name", required=False, metavar="")
@click.option("--kinds", is_flag=True, help="List the kinds that can be trained.")
@click.option("--to", metavar="TARGET", help="For export: .parquet, .npz, .tsv, or bolt://HOST.")
@click.option("--relations", is_flag=True, help="Export the relations' vectors.")
@reporting
def models(
    workspace: "Workspace", action: str | None, name: str | None, kinds: bool, **exporting: Any
) -> Result:
    """List the trained models, choose the default, go back a training, or export vectors."""
    if (action == "export") != bool(exporting["to"]) or (
        exporting["relations"] and not exporting["to"]
    ):
        raise click.UsageError("Export as in `kgplugin models export --to vectors.parquet`.")
    if action == "export":
        return workspace.export(model=name, **exporting)
    if action and not name:
        raise click.UsageError(f"Name the model, as in `kgplugin models {action} auto`.")
    return workspace.models(**{action: name} if action else {}, kinds=kinds)


@click.command()
@click.argument("file", required=False)
@click.option(
    "--model", "models", multiple=True, metavar="KIND", help="May be repeated.  [default: complex]"
)
@click.option("--name", help="The name to save the best under.  [default: tuned]")
@click.option("--time", metavar="10m", help="Finish within this time.  [default: 10m]")
@click.option("--trials", type=int, help="Stop after this many, those resumed included.")
@click.option("--trial-time", metavar="1m", help="The longest that one trial may train.")
@click.option(
    "--set", "fixed", multiple=True, metavar="NAME=VALUE", help="The same in every trial."
)
@click.option("--seed", type=int, help="[default: 0]")
@click.option("--device", help="auto, cpu, cuda or cuda:N.")
@click.option("--resume", is_flag=True, help="Go on from the trials so far.")
@reporting
def tune(workspace: "Workspace", **arguments: Any) -> Result:
    """Search kinds and settings, and save the best model with its YAML.

    The `tune` key of a YAML FILE can give the space to search, and a grid for an ablation table.
    """
    try:
        return workspace.tune(**arguments)
    except KeyboardInterrupt:
        raise kgplugin.Error("Interrupted. To go on, repeat the command with --resume.") from None


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@reporting
def teach(workspace: "Workspace", files: tuple[str, ...]) -> Result:
    """Teach `ask` from tables of questions and their answers, with | between answers."""
    return workspace.teach(*files)


@click.command("sample-queries")
@click.argument("folder")
@click.option("--count", type=int, default=200, show_default=True, help="Queries of each shape.")
@click.option("--shape", multiple=True, help="Only this shape, such as 2p or pin; may be repeated.")
@SPLIT
@click.option("--seed", type=int, default=0, show_default=True)
@MODEL
@reporting
def sample_queries(workspace: "Workspace", **arguments: Any) -> Result:
    """Write queries of 14 shapes into a new FOLDER, for `evaluate --queries`."""
    return workspace.sample_queries(**arguments)
