"""The steps behind `train`: a fresh training, an update, or nothing to do."""

from time import monotonic
from typing import TYPE_CHECKING, Any

from kgplugin.graph.summary import NO_LINKS
from kgplugin.options import TrainOptions
from kgplugin.progress import OnProgress
from kgplugin.ranks import is_one_of_several
from kgplugin.results import Report
from kgplugin.storage.home import Home
from kgplugin_connectors.errors import WorkspaceError

if TYPE_CHECKING:
    from kgplugin.training.team import Team

_NOT_SHARED = "Trained afresh, since an update is the work of one process."
_UNCHANGED = "Not trained again, since neither the graph nor the options have changed."


def _name(home: Home, options: TrainOptions) -> str:
    if options.name or "model" in options.model_fields_set:
        return options.name or options.model
    if options.resume and len(waiting := home.interrupted()) == 1:
        return waiting[0]
    return (options.update and home.catalog.current().default_model) or options.model


def _report(name: str, card: dict[str, Any], started: float, *notes: str) -> Report:
    shown = {key: value for key, value in card.items() if key not in ("curve", "options")}
    shown["notes"] = [*card.get("notes", []), *notes]
    return Report(model=name, seconds=round(monotonic() - started, 2), **shown)


def unless_changed(home: Home, options: TrainOptions, started: float) -> Report | None:
    """The model's own report, if it is what these options would give on this graph."""
    name = _name(home, options)
    card = home.card(name) if name in home.catalog.current().models else {}
    asked, began = options.learning(), card.get("options")
    if options.resume or began is None or card["snapshot"] != home.open_graph().graph.hash:
        return None
    if asked == began or (options.update and began | asked | {"time": 0} == began | {"time": 0}):
        return Report(_report(name, card, started, _UNCHANGED), skipped=True)
    return None


def train(home: Home, options: TrainOptions, started: float, on_progress: OnProgress) -> Report:
    """Under torchrun, rank 0 does all that one process would, and the others follow its orders."""
    if not is_one_of_several():
        return _train(home, options, started, on_progress, None)
    from kgplugin.training.joining import joined
    from kgplugin.training.leading import Member

    with joined(options, home.root) as team:
        if team.rank:
            return Report(rank=team.rank, steps=Member(team).follow())
        report = _train(home, options, started, on_progress, team)
        team.told(None)
        return report


def _train(
    home: Home, options: TrainOptions, started: float, on_progress: OnProgress, team: "Team | None"
) -> Report:
    graph, name = home.open_graph().graph, _name(home, options)
    if options.update and (report := unless_changed(home, options, started)):
        return report
    from kgplugin.training import job
    from kgplugin.training.settings import check_training, placement_of
    from kgplugin.training.torch_state import threads_for
    from kgplugin.training.updating import Update, merged_options

    updates = options.update and name in home.catalog.current().models
    check_training(merged_options(home.card(name), options) if updates else options)
    if not len(graph.links):
        raise WorkspaceError(NO_LINKS)
    if options.estimate:
        from kgplugin.training.estimate import estimate

        with threads_for(len(graph.links)):
            return Report(estimate(graph, options, team or placement_of(options)))
    checkpoint = home.checkpoint(name)
    busy = f"The model {name!r} is being trained already. Wait for that, or use another --name."
    with home.catalog.lock(f"train-{name}", busy), threads_for(len(graph.links)):
        exists = name in home.catalog.current().models
        update = Update(home.load(name), graph, options) if options.update and exists else None
        obstacle = update.obstacle if update else None
        if update and team:
            obstacle = obstacle or _NOT_SHARED
        if update and not obstacle:
            trained = update.run(started, on_progress)
        else:
            options, update = update.options if update else options, None
            trained = job.train(graph, options, checkpoint, started, on_progress, team)
        home.commit_model(name, trained)
        checkpoint.discard()
    return _report(name, trained.card, started, *filter(None, [obstacle]))
