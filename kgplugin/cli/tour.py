"""Narrates the demo."""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any

import click

import kgplugin
from kgplugin.cli.bars import progress_bars
from kgplugin.demo import job


def tour(keep: Path | None, style: str, serves: bool, port: int | None) -> None:
    if keep and keep.exists() and (not keep.is_dir() or any(keep.iterdir())):
        raise kgplugin.UsageError(f"{keep} is in use. Give --keep a new or empty folder.")
    with TemporaryDirectory(prefix="kgplugin-demo-") as scratch:
        with progress_bars() as on_progress:
            steps = job.run(keep or Path(scratch), on_progress)
        if style == "json":
            click.echo(json.dumps(steps, ensure_ascii=False, indent=2))
        else:
            _narrate(steps)
            if keep:
                click.echo(f"\nCarry on with: kgplugin -w {keep / 'workspace'} --help")
            click.echo("\nOn your own graph: kgplugin sync SOURCE, then train, query and write.")
        if serves:
            _serve((keep or Path(scratch)) / "workspace", port)


def _serve(folder: Path, port: int | None) -> None:
    from kgplugin.service.server import serve
    from kgplugin.service.settings import Settings

    def show(url: str) -> None:
        click.secho(f"\nThe console is at {url}. Ctrl-C stops it.", bold=True, err=True)
        if sys.stdout.isatty():
            Thread(target=click.launch, args=[url], daemon=True).start()

    serve(kgplugin.Workspace(folder), Settings.of(port=port), show, quiet=True)


def _heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def _short(iri: str) -> str:
    return iri.removeprefix(job.NAMESPACE)


def _narrate(steps: dict[str, Any]) -> None:
    left_out = {tuple(link) for link in steps["left_out"]}

    def verdict(links: list[dict[str, Any]]) -> str:
        true = all((link["head"], link["relation"], link["tail"]) in left_out for link in links)
        return "true, and left out" if true else "not among the facts left out"

    graph, trained, written = steps["sync"], steps["train"], steps["write"]
    _heading("1. sync: an Oxigraph store of countries, from which some true facts were left out")
    click.echo(
        f"   {graph['entities']} entities, {graph['relations']} relations, "
        f"{graph['triples']} links; {len(left_out)} left out"
    )
    _heading("2. query --top 0: the store's own answer is incomplete")
    click.echo("\n".join(f"   {line}" for line in job.QUERY.splitlines()) + "\n")
    click.echo("   " + ", ".join(_short(row["capital"]) for row in steps["stored"]))
    _heading("3. train, evaluate")
    click.echo(
        f"   {' and '.join(trained['uses']).capitalize()}, in {trained['seconds']:.1f} s; "
        f"MRR {steps['evaluate']['mrr']:.2f} on {steps['evaluate']['triples']} held-out links"
    )
    _heading(f"4. query: the same {len(steps['stored'])} stored answers, then predicted ones")
    for row in steps["query"]:
        if guesses := [edge for edge in row["_evidence"] if edge["predicted"]]:
            reason = "; ".join(
                " ".join(_short(e[k]) for k in ("head", "relation", "tail")) for e in guesses
            )
            answer = f"{_short(row['capital']):14}{row['_score']:.2f}"
            click.echo(f"   {answer}  if {reason:30} {verdict(guesses)}")
    _heading(
        f"5. write: {written['written']} links, described in the graph urn:kgplugin:predictions"
    )
    for link in steps["in_store"]:
        fact = " ".join(_short(link[part]) for part in ("head", "relation", "tail"))
        click.echo(f"   {fact:40} {link['score']:.2f}  {verdict([link])}")
    same = "the same" if steps["resync"]["hash"] == graph["hash"] else "a different"
    click.echo(f"   A second sync gives {same} hash: predictions never pass as facts.")
    _heading(f"6. undo {written['run']}: removed {steps['undo']['removed']} links")
