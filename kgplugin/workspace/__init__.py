"""The one public API. Verbs import what they need when called, so that light ones start fast."""

from copy import copy
from pathlib import Path
from time import monotonic

from kgplugin import asking, learning
from kgplugin.job_files import Job, read_job
from kgplugin.ranks import require_alone
from kgplugin.results import Report
from kgplugin.workspace.asking_verbs import AskingVerbs
from kgplugin.workspace.base import Place, verb
from kgplugin.workspace.model_verbs import ModelVerbs
from kgplugin.workspace.writing_verbs import WritingVerbs
from kgplugin_connectors.errors import UsageError
from kgplugin_connectors.files import user_path
from kgplugin_connectors.locations import locate, open_sink, sink_origin


class Workspace(ModelVerbs, AskingVerbs, WritingVerbs):
    """A folder that holds a snapshot of a graph, its models, and a record of what was written.

    `path` defaults to $KGPLUGIN_WORKSPACE, else ./.kgplugin. Long jobs call `on_progress`.
    """

    @verb
    def pinned(self) -> "Workspace":
        """The newest version, loaded and ready to answer. It does not follow later changes."""
        pinned = copy(self)
        pinned._home = self._home.pinned()
        contents = pinned._home.catalog.current()
        if contents.snapshot:
            wanted = {contents.default_model, *self._home.open_models} - {*pinned._home.open_models}
            asking.warm_up(pinned._home, [name for name in contents.models if name in wanted])
        return pinned

    @verb
    def run(self, file: Place = "kgplugin.yaml") -> Report:
        """Syncs, trains, evaluates and writes as a YAML file says. Paths start from its folder."""
        require_alone("run")
        job, base = read_job(Job, Path(file)), Path(file).parent
        if job.train:
            from kgplugin.training.settings import check_training

            if job.train.estimate:
                raise UsageError("A job cannot only estimate. Use `kgplugin train --estimate`.")
            check_training(job.train)
        sources = [locate(source, base) for source in job.sync.sources]
        target = locate(job.write.to, base).location if job.write and job.write.to else None
        if job.write and (target or not job.write.dry_run):
            open_sink(sink_origin(target, sources), job.write.materialize)  # fails early, if at all
        report = Report(sync=self._sync_as(job.sync, base))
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
                key: base / user_path(wanted[key]) for key in ("report", "queries") if wanted[key]
            }
            wanted["on"] = wanted["on"] and locate(wanted["on"], base).location
            report["evaluate"] = self.evaluate(name, **wanted)
        if job.write:
            limits = job.write.model_dump(exclude={"to"})
            report["write"] = self.write(**limits, to=target, model=name)
        return report
