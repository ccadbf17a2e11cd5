"""The steps behind `tune`: search, try the grid, and save the best model with its YAML."""

import json
from dataclasses import asdict
from time import monotonic
from typing import Any

import yaml

from kgplugin.options import TuneOptions
from kgplugin.progress import OnProgress
from kgplugin.results import Report, Rows
from kgplugin.storage.home import Home
from kgplugin.storage.studies import StudyFolder
from kgplugin.training import job
from kgplugin.training.budget import Budget
from kgplugin.training.torch_state import threads_for
from kgplugin.training.tuning import Tuner, train_options
from kgplugin_connectors.errors import Error
from kgplugin_connectors.files import replacing

_USUAL_SECONDS, _FINISHING_SHARE = 600, 0.08
_FIGURES = ["mrr", "hits_at_10", "epochs", "seconds"]


def tune(home: Home, options: TuneOptions, started: float, on_progress: OnProgress) -> Report:
    graph, name = home.open_graph().graph, options.name
    tuner, study = Tuner(graph, options, on_progress), StudyFolder(home.root / "studies" / name)
    seconds = options.time or (_USUAL_SECONDS if tuner.searches and not options.trials else None)
    whole = Budget.of_command(seconds, started)
    question = json.loads(
        options.model_dump_json(include={"models", "space", "grid", "fixed", "seed"})
    )
    busy = f"The model {name!r} is being trained already. Wait for that, or use another --name."
    with home.catalog.lock(f"train-{name}", busy), threads_for(len(graph.links)):
        record = study.open(question | {"graph": graph.hash}, options.resume)
        budget, trials = whole.part(1 - _FINISHING_SHARE), []
        if tuner.searches:
            searching = budget.part(0.6 if tuner.cells else 1)
            trials = tuner.search(str(study.journal), searching, study.best, study.found()["mrr"])
        _try_grid(tuner, options, study, record, budget)
        del tuner  # it has a split and an index of the whole graph, as finishing will
        refusals = [trial.user_attrs.get("fault") for trial in trials]
        refusals += [cell["refusal"] for cell in record["cells"]]
        notes = [f"Not tried: {why}" for why in dict.fromkeys(filter(None, refusals))]
        if "values" not in (found := study.found()):
            raise Error(" ".join(["No trial gave a model. Try lower rates.", *notes]))
        best = train_options(found["values"], options.device)
        if record.get("saved") != [found, home.catalog.current().models.get(name)]:
            time = max(1, whole.left) if whole.limited else None
            finishing = best.model_copy(update={"resume": True, "time": time})
            trained = job.train(graph, finishing, _Unchanging(study), monotonic(), on_progress)
            trained.card.update(stopped=found["stopped"], options=best.learning())
            home.commit_model(name, trained)
            study.save(record | {"saved": [found, home.catalog.current().models[name]]})
        recipe = {"model": best.model, "name": name} | best.learning()
        sync = home.catalog.current().last_sync
        with replacing(file := study.folder / "best.yaml") as scratch:
            text = yaml.safe_dump(
                ({"sync": sync} if sync else {}) | {"train": recipe}, sort_keys=False
            )
            scratch.write_text(text, encoding="utf-8")
    report = Report(model=name, kind=best.model, validation_mrr=found["mrr"], best=found["values"])
    report |= {"yaml": str(file), "seconds": round(monotonic() - started, 2)}
    report |= {"notes": notes}
    report |= {"trials": _trial_rows(trials)} if trials else {}
    return Report(report, **({"grid": _grid_rows(options, record)} if record["cells"] else {}))


class _Unchanging:
    """The best training as a checkpoint that finishing it leaves alone, for a later --resume."""

    def __init__(self, study: StudyFolder) -> None:
        self.load = study.best.load

    def save(self, tensors: dict[str, Any], state: dict[str, Any]) -> None:
        pass


def _try_grid(
    tuner: Tuner, options: TuneOptions, study: StudyFolder, record: dict[str, Any], budget: Budget
) -> None:
    """Around the search's best. Each cell has the same time."""
    base = record.setdefault("base", study.found().get("values") or tuner.base(options.models[0]))
    waiting = tuner.cells[len(record["cells"]) :]
    each = options.trial_time or (budget.left / max(1, len(waiting)) if budget.limited else None)
    for cell in waiting:
        time = Budget(monotonic() + each) if each else Budget()
        outcome = tuner.attempt(base | cell, time, study.best, study.found()["mrr"])
        record["cells"].append(asdict(outcome))
        study.save(record)


def _state(trial: Any) -> str:
    if "fault" in trial.user_attrs:
        return "refused" if trial.user_attrs["fault"] else "diverged"
    return "pruned" if trial.state.name == "PRUNED" else "done"


def _trial_rows(trials: list[Any]) -> Rows:
    rows = [
        {
            "trial": trial.number,
            "state": _state(trial),
            "mrr": trial.value,
            "seconds": round(trial.duration.total_seconds(), 1),
            "settings": trial.user_attrs["values"],
        }
        for trial in trials
        if trial.duration is not None
    ]
    rows.sort(key=lambda row: (row["state"] != "done", -(row["mrr"] or 0)))
    return Rows(rows, ["trial", "state", "mrr", "seconds", "settings"])


def _grid_rows(options: TuneOptions, record: dict[str, Any]) -> Rows:
    columns = list(dict.fromkeys([*options.grid, *_FIGURES]))
    cells = [cell["values"] | cell for cell in record["cells"]]
    return Rows([{name: cell[name] for name in columns} for cell in cells], columns)
