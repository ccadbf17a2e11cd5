"""The commands. Only click is imported until one runs, so that --help is quick."""

import atexit
import gc
import os
import sys
from typing import Any

import click

import kgplugin
from kgplugin.cli import (
    asking_commands,
    graph_commands,
    job_commands,
    model_commands,
    writing_commands,
)
from kgplugin.ranks import is_one_of_several

_COMMANDS = [
    job_commands.demo,
    graph_commands.sync,
    graph_commands.info,
    model_commands.train,
    model_commands.evaluate,
    asking_commands.predict,
    asking_commands.query,
    asking_commands.ask,
    model_commands.teach,
    model_commands.sample_queries,
    graph_commands.split_inductive,
    writing_commands.write,
    writing_commands.runs,
    writing_commands.undo,
    writing_commands.accept,
    writing_commands.reject,
    asking_commands.rules,
    asking_commands.audit,
    asking_commands.similar,
    writing_commands.align,
    job_commands.run,
    job_commands.serve,
    model_commands.models,
    model_commands.tune,
]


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


@click.group(
    cls=_Commands, commands=_COMMANDS, context_settings={"help_option_names": ["-h", "--help"]}
)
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
    try:
        main()
    except SystemExit as ending:
        if isinstance(ending.code, int) and ending.code and is_one_of_several():
            # The threads of a broken process group can abort Python, or hang it, as it shuts down.
            sys.stderr.flush()
            os._exit(ending.code)
        raise
