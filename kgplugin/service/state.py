"""What the routes share."""

from typing import Any

from starlette.requests import Request

from kgplugin import Rows, UsageError, Workspace
from kgplugin.service.jobs import Jobs
from kgplugin.service.lanes import Predictions, Queries, Question
from kgplugin.service.settings import Settings
from kgplugin.service.telemetry import Metrics
from kgplugin.service.versions import Version, Versions

_MOST_ENTITIES, _MOST_QUICK_ROWS = 1_000, 100


class Service:
    def __init__(self, workspace: Workspace, settings: Settings) -> None:
        self.live, self.settings, self.metrics = workspace, settings, Metrics()
        self.versions = Versions(workspace, self.metrics)
        self.queries = Queries(settings.max_requests, settings.timeout, self.metrics)
        self.jobs = Jobs(workspace.path, self.versions.refresh, self.metrics)
        self._predictions = Predictions(settings.max_requests, self.metrics)

    def query_limits(self, timeout: float | None = None) -> dict[str, Any]:
        settings = self.settings
        seconds = min(timeout or settings.timeout, settings.timeout)
        return {"timeout": seconds, "max_cost": settings.max_cost, "max_rows": settings.max_rows}

    def check_rows(self, rows: int) -> None:
        if rows > self.settings.max_rows:
            raise UsageError(
                f"That could be {rows:,} rows, and the limit is {self.settings.max_rows:,}. Ask "
                "for fewer."
            )

    async def predict_each(
        self, request: Request, version: Version, end: str, entities: list[str], **options: Any
    ) -> list[Rows]:
        if len(entities) > _MOST_ENTITIES:
            raise UsageError(f"A list may have at most {_MOST_ENTITIES:,} entities. Split it.")
        self.check_rows(len(entities) * options["top"])
        question = Question(version.workspace, end, tuple(options.items()))
        if len(entities) == 1 and options["top"] <= _MOST_QUICK_ROWS and not options["explain"]:
            return [await self._predictions.run(question, entities[0])]
        return await self.queries.run(request, lambda _: question.ask(entities))
