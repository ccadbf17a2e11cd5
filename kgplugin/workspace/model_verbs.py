"""The verbs that make, measure and hand out models."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from time import monotonic
from typing import Any

from kgplugin import learning, options
from kgplugin.job_files import TuningJob, read_job
from kgplugin.options import check
from kgplugin.ranks import require_alone
from kgplugin.results import Report, Rows
from kgplugin.tasks.sync import read_sources
from kgplugin.workspace.base import Place, Several, present, verb
from kgplugin.workspace.graph_verbs import GraphVerbs
from kgplugin_connectors.errors import UsageError


class ModelVerbs(GraphVerbs):
    @verb
    def train(
        self,
        model: str | None = None,
        *,
        name: str | None = None,
        time: str | float | None = None,
        epochs: int | None = None,
        dim: int | None = None,
        negatives: int | None = None,
        seed: int | None = None,
        device: str = "auto",
        resume: bool = False,
        relation: Several = None,
        holdout: float | None = None,
        split_by: str | None = None,
        update: bool = False,
        estimate: bool = False,
        host_table: bool = False,
        settings: Mapping[str, Any] | Several = None,
    ) -> Report:
        """Trains a model of the kind `model` (auto), and saves it as `name` (its kind).

        With `estimate`, it only reports the memory and the time that this would take.
        """
        started = monotonic()
        given = present(
            model=model, name=name, time=time, device=device, resume=resume, update=update
        )
        given |= present(epochs=epochs, dim=dim, negatives=negatives, seed=seed)
        given |= present(estimate=estimate, host_table=host_table)
        given |= present(relation=relation, holdout=holdout, split_by=split_by, settings=settings)
        return learning.train(
            self._home, check(options.TrainOptions, given), started, self._on_progress
        )

    @verb
    def tune(
        self,
        file: Place | None = None,
        *,
        models: Several = None,
        name: str | None = None,
        time: str | float | None = None,
        trials: int | None = None,
        trial_time: str | float | None = None,
        space: Mapping[str, Any] | None = None,
        grid: Mapping[str, Sequence[Any]] | None = None,
        fixed: Mapping[str, Any] | Several = None,
        seed: int | None = None,
        device: str | None = None,
        resume: bool = False,
    ) -> Report:
        """Searches kinds and settings, and saves the best as `name` (tuned), with its YAML.

        The arguments override the `tune` key of the YAML `file`, whose `sync` is done first.
        """
        started = monotonic()
        given = {n: value for n, value in locals().items() if n in options.TuneOptions.model_fields}
        given = {
            n: value for n, value in given.items() if value is not False and value not in (None, ())
        }
        require_alone("tune")
        wanted = check(options.TuneOptions, given)
        if file is not None:
            job = read_job(TuningJob, Path(file))
            given["fixed"] = job.tune.fixed | wanted.fixed
            wanted = check(options.TuneOptions, job.tune.model_dump(exclude_unset=True) | given)
            if job.sync:
                self._sync_as(job.sync, Path(file).parent)
        from kgplugin.tuning import tune

        return tune(self._home, wanted, started, self._on_progress)

    @verb
    def models(
        self, use: str | None = None, rollback: str | None = None, kinds: bool = False
    ) -> Rows:
        """Lists the models, after making `use` the default, or taking `rollback` back.

        With `kinds`, it lists what can be trained instead.
        """
        if kinds:
            from kgplugin.models.catalogue import KIND_COLUMNS, all_kinds, kind_row

            if use or rollback:
                raise UsageError("--kinds only lists. Leave it out to change a model.")
            return Rows([*map(kind_row, all_kinds())], KIND_COLUMNS)
        catalog = self._home.catalog
        if rollback is not None:
            self._home.roll_back(rollback)
        if use is not None:
            catalog.current().model_name(use)
            with catalog.changing() as contents:
                contents.default_model = use
        fields, contents = (
            ["kind", "epochs", "validation_mrr", "calibrated", "trained"],
            catalog.current(),
        )
        rows = [
            {
                "model": name,
                "default": name == contents.default_model,
                **{key: card[key] for key in fields},
                "rollback": name in contents.previous,
            }
            for name, card in self._home.cards().items()
        ]
        return Rows(rows, ["model", "default", *fields, "rollback"])

    @verb
    def export(self, to: Place, *, model: str | None = None, relations: bool = False) -> Report:
        """The entities' vectors, or the `relations`': to .parquet, .npz, .tsv, or Neo4j's nodes."""
        from kgplugin.tasks.export import export

        chosen = self._home.open_model(self._home.open_graph(), model)
        origins = self._home.catalog.current().origins
        return Report(export(chosen.name, chosen.bound, os.fspath(to), relations, origins))

    @verb
    def evaluate(
        self,
        model: str | None = None,
        *,
        on: Place | None = None,
        relation: Several = None,
        report: Place | None = None,
        parts: bool = False,
        sampled: bool = False,
        queries: Place | None = None,
        split: str = "test",
        count: int | None = None,
        beam: int | None = None,
        cqd: str | None = None,
        metrics: bool = False,
        ties: str = "realistic",
        average: str = "micro",
        hits: int | Sequence[int] | None = None,
        rivals: int | None = None,
        classification: bool = False,
    ) -> Report:
        """Filtered ranking of the test links, here or in the split folder `on`; or of `queries`."""
        from kgplugin.tasks.evaluate import evaluate

        given = present(relation=relation, report=report and os.fspath(report), parts=parts)
        given |= present(
            queries=queries and os.fspath(queries), split=split, count=count, beam=beam
        )
        given |= present(on=on and os.fspath(on), sampled=sampled, cqd=cqd)
        given |= present(metrics=metrics, ties=ties, average=average, hits=hits or None)
        given |= present(rivals=rivals, classification=classification)
        wanted, graph = check(options.EvaluateOptions, given), self.graph
        chosen = self._home.open_model(self._home.open_graph(), model)
        if on is not None:
            graph = read_sources([on], options.ReadOptions(), [], self._on_progress).graph
        return Report(evaluate(chosen.name, chosen.bound.trained, graph, wanted, self._on_progress))

    @verb
    def sample_queries(
        self,
        folder: Place,
        *,
        count: int = 200,
        shape: Several = None,
        split: str = "test",
        seed: int = 0,
        model: str | None = None,
    ) -> Report:
        """Writes `count` queries of each shape for `evaluate`, from the model's held-out links."""
        from kgplugin.tasks.benchmark_queries import sample_queries

        given = present(folder=os.fspath(folder), count=count, shape=shape, split=split, seed=seed)
        wanted, opened = check(options.SampleOptions, given), self._home.open_graph()
        trained = self._home.open_model(opened, model).bound.trained
        return Report(sample_queries(trained, opened.graph, wanted, self._on_progress))

    @verb
    def teach(self, *sources: Any) -> Report:
        """Learns to `ask` from files, or lists, of questions with their answers; afresh."""
        from kgplugin.questioning import teach

        return teach(self._home, sources, self._on_progress)
