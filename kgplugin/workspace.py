"""The one public API. Verbs import what they need when called, so that light ones start fast."""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import wraps
from pathlib import Path
from threading import Event
from time import monotonic
from typing import Any, ParamSpec, TypeAlias, TypeVar

from kgplugin import asking, learning, options, writing
from kgplugin.graph.changes import changes
from kgplugin.graph.names import Kind
from kgplugin.graph.snapshot import Snapshot
from kgplugin.graph.summary import summarise
from kgplugin.options import check
from kgplugin.progress import OnProgress
from kgplugin.results import Report, Rows, Solutions
from kgplugin.storage.home import Home
from kgplugin.tasks import runs
from kgplugin.tasks.sync import read_sources, repeatable
from kgplugin_connectors.errors import UsageError, WorkspaceError
from kgplugin_connectors.files import user_path
from kgplugin_connectors.locations import locate, open_sink, sink_origin

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Several: TypeAlias = str | Sequence[str] | None
Place: TypeAlias = str | os.PathLike[str]


def _verb(method: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @wraps(method)
    def explained(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        try:
            return method(*args, **kwargs)
        except OSError as error:
            raise WorkspaceError(
                f"A file could not be used: {error}. Check its permissions and the free space."
            ) from error

    return explained


def _given(**arguments: Any) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}


class Workspace:
    """A folder that holds a snapshot of a graph, its models, and a record of what was written.

    `path` defaults to $KGPLUGIN_WORKSPACE, else ./.kgplugin. Long jobs call `on_progress`.
    """

    def __init__(self, path: Place | None = None, on_progress: OnProgress = lambda _: None) -> None:
        path = path or os.environ.get("KGPLUGIN_WORKSPACE") or ".kgplugin"
        self.path = user_path(path).absolute()
        self._home, self._on_progress = Home(self.path), on_progress

    @property
    @_verb
    def graph(self) -> Snapshot:
        return self._home.open_graph().graph

    @property
    @_verb
    def has_graph(self) -> bool:
        return self._home.catalog.current().snapshot is not None

    @property
    @_verb
    def version(self) -> str:
        """Changes with the snapshot, with any model, the default, rejections and lessons."""
        contents = self._home.catalog.current()
        state = contents.snapshot, contents.models, contents.default_model, contents.rejected
        return hashlib.sha256(repr((*state, contents.lessons)).encode()).hexdigest()[:12]

    @_verb
    def pinned(self) -> "Workspace":
        """The newest version, loaded and ready to answer. It does not follow later changes."""
        pinned = copy(self)
        pinned._home = self._home.pinned()
        contents = pinned._home.catalog.current()
        if contents.snapshot:
            wanted = {contents.default_model, *self._home.open_models}
            asking.warm_up(pinned._home, [name for name in contents.models if name in wanted])
        return pinned

    @_verb
    def sync(
        self,
        *sources: Any,
        key: Several | Mapping[str, Several] = None,
        columns: Several = None,
        relation: str | None = None,
        include_relation: Several = None,
        exclude_relation: Several = None,
        include_type: Several = None,
        exclude_type: Several = None,
        include_graph: Several = None,
        exclude_graph: Several = None,
        type_predicate: Several = None,
        where: Several = None,
        skip: Several = None,
        query: str | None = None,
        update_url: str | None = None,
        timeout: str | float | None = None,
    ) -> Report:
        """Replaces the snapshot with the union of the sources, and says what changed.

        Without sources it repeats the last sync, with its options.
        """
        given = {n: value for n, value in locals().items() if n in options.ReadOptions.model_fields}
        given, contents = (
            {n: v for n, v in given.items() if v not in (None, ())},
            self._home.catalog.current(),
        )
        listed = [
            s for group in sources for s in (group if isinstance(group, list | tuple) else [group])
        ]
        if not sources and contents.last_sync:
            given = contents.last_sync | given
            listed = given.pop("sources")
        chosen = check(options.ReadOptions, given)
        pull, old = read_sources(listed, chosen, contents.origins, self._on_progress), None
        with suppress(WorkspaceError):  # a sync also repairs a damaged snapshot
            old = self.graph
        self._home.commit_graph(pull, repeatable(listed, chosen))
        report = Report(self.info(), **changes(old, pull.graph))
        return Report(report, notes=report.get("notes", []) + pull.notes)

    @_verb
    def info(self) -> Report:
        contents = self._home.catalog.current()
        return Report(
            summarise(self.graph, contents.origins, contents.skipped),
            synced=contents.synced,
            last_sync=contents.last_sync,
        )

    @_verb
    def names(self, ids: Sequence[str], *, of_all: bool = False) -> dict[str, str]:
        """The readable names of those of the entities that have one.

        With `of_all`, also of relations and types, and an id's last part where there is no name.
        """
        opened = self._home.open_graph()
        return opened.names.readable(ids) if of_all else opened.names.given(ids)

    @_verb
    def complete(self, text: str, *, top: int = 10, kind: Sequence[Kind] = ()) -> Rows:
        """Relations, types, properties and entities that have the text in their names."""
        from kgplugin.tasks.phrases import COMPLETION_COLUMNS, Phrases

        limits, opened = check(options.ListOptions, {"top": top}), self._home.open_graph()
        phrases = Phrases(opened.graph, opened.names, self._home.catalog.current().keys)
        return Rows(phrases.completions(text, limits.top, kind), COMPLETION_COLUMNS)

    @_verb
    def examples(self) -> Rows:
        """Queries to start from, made from this graph, in both languages."""
        from kgplugin.tasks.phrases import EXAMPLE_COLUMNS, Phrases

        opened, contents = self._home.open_graph(), self._home.catalog.current()
        model = self._home.open_model(opened, None).links if contents.models else None
        phrases = Phrases(opened.graph, opened.names, contents.keys)
        return Rows(list(phrases.examples(model)), EXAMPLE_COLUMNS)

    @_verb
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
        settings: Mapping[str, Any] | Several = None,
    ) -> Report:
        """Trains a model of the kind `model` (auto), and saves it as `name` (its kind)."""
        started = monotonic()
        given = _given(
            model=model, name=name, time=time, device=device, resume=resume, update=update
        )
        given |= _given(epochs=epochs, dim=dim, negatives=negatives, seed=seed)
        given |= _given(relation=relation, holdout=holdout, split_by=split_by, settings=settings)
        return learning.train(
            self._home, check(options.TrainOptions, given), started, self._on_progress
        )

    @_verb
    def models(self, use: str | None = None, rollback: str | None = None) -> Rows:
        """Lists the models, after making `use` the default, or taking `rollback` back."""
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

    @_verb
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
    ) -> Report:
        """Filtered ranking of the test links, here or in the split folder `on`; or of `queries`."""
        from kgplugin.tasks.evaluate import evaluate

        given = _given(relation=relation, report=report and os.fspath(report), parts=parts)
        given |= _given(queries=queries and os.fspath(queries), split=split, count=count, beam=beam)
        given |= _given(on=on and os.fspath(on), sampled=sampled, cqd=cqd)
        wanted, graph = check(options.EvaluateOptions, given), self.graph
        chosen = self._home.open_model(self._home.open_graph(), model)
        if on is not None:
            graph = read_sources([on], options.ReadOptions(), [], self._on_progress).graph
        return Report(evaluate(chosen.name, chosen.bound.trained, graph, wanted, self._on_progress))

    @_verb
    def predict(
        self,
        head: str | None = None,
        relation: str | None = None,
        tail: str | None = None,
        *,
        top: int = 10,
        min_score: float | None = None,
        type: str | None = None,
        explain: bool = False,
        model: str | None = None,
    ) -> Rows:
        """New links that fit the parts given, best first. `type` narrows the end predicted."""
        limits = {"top": top, "min_score": min_score}
        return asking.Predicting(self._home, model, limits, type, explain).one(head, relation, tail)

    @_verb
    def predict_each(
        self,
        heads: Sequence[str] | None = None,
        relation: str | None = None,
        tails: Sequence[str] | None = None,
        *,
        top: int = 10,
        min_score: float | None = None,
        type: str | None = None,
        explain: bool = False,
        model: str | None = None,
        skip_unknown: bool = False,
    ) -> list[Rows]:
        """What `predict` gives for each of the heads, or of the tails, in less time."""
        entities = tails if heads is None else heads
        if entities is None or isinstance(entities, str) or (heads is None) == (tails is None):
            raise UsageError("Give a list of heads or a list of tails, and leave out the other.")
        limits = {"top": top, "min_score": min_score}
        asked = asking.Predicting(self._home, model, limits, type, explain)
        return asked.each(list(map(str, entities)), heads is None, relation, skip_unknown)

    @_verb
    def query(
        self,
        text: str,
        *,
        top: int = 10,
        min_score: float | None = None,
        parameters: Mapping[str, Any] | None = None,
        explain: bool = False,
        beam: int | None = None,
        cqd: str | None = None,
        timeout: str | float | None = None,
        plan: bool = False,
        write: bool = False,
        relation: Several = None,
        dry_run: bool = False,
        materialize: bool = False,
        to: Place | None = None,
        model: str | None = None,
        nodes: bool = False,
        max_cost: int | None = None,
        max_rows: int | None = None,
        stop: Event | None = None,
    ) -> Rows | Report:
        """Every stored answer to a SPARQL or Cypher query, then the `top` predicted ones.

        With `plan`, its steps and cost. With `write`, as `write` does for the rows' guesses.
        With `nodes`, entities come as Node. Setting `stop` ends it from another thread.
        """
        from kgplugin.tasks.query import check_writing

        given = _given(min_score=min_score, parameters=parameters, beam=beam, timeout=timeout)
        given |= _given(model=model, max_cost=max_cost, max_rows=max_rows, cqd=cqd)
        querying = asking.Querying(self._home, text, given | {"top": top}, stop)
        writing = _given(relation=relation or None, to=to and os.fspath(to))
        writing |= _given(dry_run=dry_run or None, materialize=materialize or None)
        check_writing(querying.asked, write, plan, writing)
        if plan:
            return querying.plan()
        return querying.write(writing) if write else querying.rows(explain, nodes)

    @_verb
    def ask(
        self,
        question: str,
        *,
        top: int = 10,
        min_score: float | None = None,
        explain: bool = False,
        language: str | None = None,
        timeout: str | float | None = None,
        model: str | None = None,
        nodes: bool = False,
        max_cost: int | None = None,
        max_rows: int | None = None,
        stop: Event | None = None,
    ) -> Rows:
        """Answers a question in words, as `query` does. The rows' `query` is the one it built."""
        from kgplugin.questioning import ask

        given = _given(top=top, min_score=min_score, explain=explain, language=language)
        given |= _given(timeout=timeout, model=model, max_cost=max_cost, max_rows=max_rows)
        return ask(self._home, given | {"question": question}, nodes, stop)

    @_verb
    def teach(self, *sources: Any) -> Report:
        """Learns to `ask` from files, or lists, of questions with their answers; afresh."""
        from kgplugin.questioning import teach

        return teach(self._home, sources, self._on_progress)

    @_verb
    def sparql(
        self,
        text: str,
        *,
        top: int | None = None,
        min_score: float | None = None,
        model: str | None = None,
        timeout: str | float | None = None,
        max_cost: int | None = None,
        max_rows: int | None = None,
        stop: Event | None = None,
    ) -> Solutions:
        """Answers as the SPARQL endpoint does: in RDF terms, and with guesses only on request."""
        given = _given(top=top, min_score=min_score, model=model, timeout=timeout)
        given |= _given(max_cost=max_cost, max_rows=max_rows)
        return asking.Querying(self._home, text, given, stop, federated=True).solutions()

    @_verb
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

        given = _given(folder=os.fspath(folder), count=count, shape=shape, split=split, seed=seed)
        wanted, opened = check(options.SampleOptions, given), self._home.open_graph()
        trained = self._home.open_model(opened, model).bound.trained
        return Report(sample_queries(trained, opened.graph, wanted, self._on_progress))

    @_verb
    def split_inductive(
        self, folder: Place, *, share: float = 0.3, holdout: float = 0.1, seed: int = 0
    ) -> Report:
        """Cuts the graph into `training` and `inference` folders that share no entity."""
        from kgplugin.tasks.inductive_split import write_inductive_split

        given = {"folder": os.fspath(folder), "share": share, "holdout": holdout, "seed": seed}
        return Report(write_inductive_split(self.graph, check(options.CutOptions, given)))

    @_verb
    def rules(
        self,
        relation: Several = None,
        *,
        top: int = 20,
        kind: str = "all",
        model: str | None = None,
    ) -> Rows:
        """The model's surest rules: `paths`, those with `constants`, or `all`."""
        from kgplugin.tasks.rules import COLUMNS, RuleSpeller, list_rules

        limits = check(options.ListOptions, _given(relation=relation, top=top, kind=kind))
        opened = self._home.open_graph()
        chosen = self._home.open_rules(opened, model)
        assert chosen.bound.rules
        speller, codes = (
            RuleSpeller(opened.names, opened.graph, chosen.bound.rules),
            opened.names.of_relations(limits.relation),
        )
        return Rows(list_rules(speller, codes, limits.kind, limits.top), COLUMNS, chosen.name)

    @_verb
    def audit(
        self,
        entity: str | None = None,
        *,
        relation: Several = None,
        top: int = 20,
        order: str | None = None,
        explain: bool = False,
        model: str | None = None,
    ) -> Rows:
        """Stored facts, `least` plausible first; those of one entity, `most` plausible first."""
        from kgplugin.tasks.audit import audit

        limits = check(options.ListOptions, _given(relation=relation, top=top, order=order))
        opened = self._home.open_graph()
        chosen = self._home.open_rules(opened, model)
        auditor, code = chosen.bound.auditor, opened.names.of_link(entity, None, None)[0]
        assert auditor
        most_first = limits.order == "most" if limits.order else entity is not None
        relations = opened.names.of_relations(limits.relation)
        rows = audit(
            opened.graph, auditor, code, relations, most_first, limits.top, self._on_progress
        )
        if explain:
            asking.explain(rows, opened, chosen, stored=True)
        return asking.link_rows(rows, chosen, explain)

    @_verb
    def similar(
        self, entity: str, *, top: int = 10, type: str | None = None, model: str | None = None
    ) -> Rows:
        """The entities most like one, with the cosine between them."""
        from kgplugin.tasks.similar import COLUMNS, similar

        limits, opened = check(options.ListOptions, {"top": top}), self._home.open_graph()
        chosen, code = (
            self._home.open_model(opened, model),
            opened.names.require("entities", str(entity)),
        )
        rows = similar(chosen.bound, code, limits.top, opened.names.of_type(type))
        return Rows(rows, COLUMNS, chosen.name)

    @_verb
    def write(
        self,
        *,
        relation: Several = None,
        type: Several = None,
        min_score: float | None = None,
        top: int | None = None,
        dry_run: bool = False,
        materialize: bool = False,
        to: Place | None = None,
        model: str | None = None,
        links: Sequence[Sequence[str]] | None = None,
    ) -> Report | Rows:
        """Writes, or only lists, each head's `top` (10) links that reach `min_score` (0.5).

        Given `links` of head, relation and tail, it takes those instead, whatever their scores.
        """
        given = _given(relation=relation, min_score=min_score, top=top, to=to and os.fspath(to))
        given |= _given(type=type, dry_run=dry_run, materialize=materialize)
        check(options.WriteOptions, given)
        home, opened = self._home, self._home.open_graph()
        chosen = home.open_model(opened, model)
        if links is not None:
            return writing.write_chosen(home, opened, chosen, given, links)
        return writing.Writer(home, opened, chosen, given, None, self._on_progress).write_best()

    @_verb
    def runs(self) -> Rows:
        """What `write` has written from this workspace, the latest first."""
        return Rows(runs.list_runs(self._home.journal), runs.COLUMNS)

    @_verb
    def undo(self, run: str) -> Report:
        """Removes exactly what a run wrote, and restores what it replaced."""
        journal, catalog = self._home.journal, self._home.catalog
        runs.find_run(journal, run)
        with catalog.lock("write"):
            rejected = {
                (head, relation, tail) for head, relation, tail in catalog.current().rejected
            }
            return Report(runs.undo(journal, runs.find_run(journal, run), rejected))

    @_verb
    def accept(self, head: str, relation: str, tail: str) -> Report:
        """Asserts a link in the store as a plain fact, and removes our copies of it."""
        return writing.accept(self._home, (head, relation, tail))

    @_verb
    def reject(
        self,
        head: str | None = None,
        relation: str | None = None,
        tail: str | None = None,
        *,
        clear: bool = False,
    ) -> Report | Rows:
        """Removes our copies of a link, and keeps every model from proposing it, until `clear`.

        Without a link, it lists or clears them all.
        """
        link, columns = (head, relation, tail), ["head", "relation", "tail"]
        if clear or link != (None,) * 3:
            return (writing.clear if clear else writing.reject)(self._home, link)
        rejected = self._home.catalog.current().rejected
        return Rows([dict(zip(columns, ids, strict=True)) for ids in rejected], columns)

    @_verb
    def run(self, file: Place = "kgplugin.yaml") -> Report:
        """Syncs, trains, evaluates and writes as a YAML file says. Paths start from its folder."""
        job, base = options.read_job(Path(file)), Path(file).parent
        if job.train:
            from kgplugin.training.settings import check_training

            check_training(job.train)
        sources = [locate(source, base) for source in job.sync.sources]
        target = locate(job.write.to, base).location if job.write and job.write.to else None
        if job.write and (target or not job.write.dry_run):
            open_sink(sink_origin(target, sources), job.write.materialize)  # fails early, if at all
        locations = [source.location for source in sources]
        report = Report(sync=self.sync(locations, **job.sync.model_dump(exclude={"sources"})))
        for step in (job.evaluate, job.write):
            self._home.open_graph().names.of_relations(step.relation if step else ())
        name = None
        if job.train:
            unchanged = learning.unless_changed(self._home, job.train, monotonic())
            report["train"] = unchanged or self.train(**job.train.model_dump(exclude_unset=True))
            name = report["train"]["model"]
        if job.evaluate:
            wanted = job.evaluate.model_dump()
            wanted |= {
                key: base / user_path(wanted[key])
                for key in ("on", "report", "queries")
                if wanted[key]
            }
            report["evaluate"] = self.evaluate(name, **wanted)
        if job.write:
            limits = job.write.model_dump(exclude={"to"})
            report["write"] = self.write(**limits, to=target, model=name)
        return report
