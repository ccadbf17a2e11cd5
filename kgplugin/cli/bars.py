"""Progress on stderr: a bar in a terminal, and plain lines in a log."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from kgplugin.progress import OnProgress, Progress


@contextmanager
def progress_bars() -> Iterator[OnProgress]:
    if not sys.stderr.isatty():
        yield _logger()
        return
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(bar_width=24),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[note]}"),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
    )

    def draw(now: Progress) -> None:
        if not bar.tasks or bar.tasks[0].description != now.stage:
            for task in bar.task_ids:
                bar.remove_task(task)
            bar.start()
            bar.add_task(now.stage, total=now.total, note="")
        note = now.note or (f"{now.done:,.0f}" if now.done and now.total is None else "")
        bar.update(bar.task_ids[0], completed=now.done, total=now.total, note=note)

    try:
        yield draw
    finally:
        if bar.tasks:
            bar.stop()


def _logger() -> OnProgress:
    last = ""

    def log(now: Progress) -> None:
        nonlocal last
        if now.note and now.note != last:
            click.echo(f"{now.stage}: {now.note}", err=True)
        last = now.note

    return log
