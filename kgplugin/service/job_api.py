"""The JSON API's verbs that run as jobs."""

from typing import Annotated, Any

from fastapi import FastAPI, Query, Request, Response

from kgplugin import UsageError
from kgplugin.service import schemas
from kgplugin.service.guard import require_write
from kgplugin.service.jobs import Job, changes
from kgplugin.service.replies import Refusal, reply
from kgplugin.service.state import Service
from kgplugin_connectors.locations import locate

Wait = Annotated[float, Query(ge=0, le=600, description="Seconds to wait for the job's end.")]

_JOB: dict[str, Any] = {"response_model": schemas.JobView, "tags": ["jobs"]}
_STARTS: dict[str, Any] = _JOB | {"status_code": 202}


def add_routes(app: FastAPI, service: Service) -> None:
    jobs, settings = service.jobs, service.settings

    async def start(
        request: Request, verb: str, arguments: dict[str, Any], wait: float
    ) -> Response:
        if changes(verb, arguments):
            require_write(request)
        job = jobs.start(verb, arguments, service.versions.current.id)
        await job.wait(wait)
        return reply(job.view, 202, {"Location": f"/v1/jobs/{job.view.job}"})

    @app.post("/v1/sync", **_STARTS)
    async def sync(
        request: Request, body: schemas.Sync = schemas.Sync(), wait: Wait = 0
    ) -> Response:
        """Pulls a new snapshot."""
        info = service.versions.current.info
        return await start(
            request, "sync", settings.sync_arguments(info["last_sync"] if info else None), wait
        )

    @app.post("/v1/train", **_STARTS)
    async def train(
        request: Request, body: schemas.Train = schemas.Train(), wait: Wait = 0
    ) -> Response:
        """Trains a model, which is swapped in when it is done."""
        return await start(request, "train", body.model_dump(exclude_unset=True), wait)

    @app.post("/v1/evaluate", **_STARTS)
    async def evaluate(
        request: Request, body: schemas.Evaluate = schemas.Evaluate(), wait: Wait = 0
    ) -> Response:
        """Ranks the test links, and checks the scores."""
        return await start(request, "evaluate", dict(body), wait)

    @app.post("/v1/write", **_STARTS)
    async def write(request: Request, body: schemas.Write, wait: Wait = 0) -> Response:
        """Writes links to the store that was synced or, as a `dry_run`, lists them."""
        service.check_rows(limit := body.limit or settings.max_rows)
        sources = info["sources"] if (info := service.versions.current.info) else []
        if not body.dry_run and sources and not (len(sources) == 1 and locate(sources[0]).is_store):
            require_write(request)
            raise UsageError(
                "The graph did not come from a single store, and the service writes nowhere else. "
                "Run `kgplugin write --to FILE` instead."
            )
        if body.limit and not body.dry_run:
            raise UsageError(
                "`limit` shortens a dry run's list. To write fewer, raise `min_score`."
            )
        return await start(request, "write", dict(body) | {"limit": limit}, wait)

    @app.post("/v1/undo", **_STARTS)
    async def undo(request: Request, body: schemas.Undo, wait: Wait = 0) -> Response:
        """Removes exactly what a run wrote."""
        return await start(request, "undo", dict(body), wait)

    @app.post("/v1/accept", **_STARTS)
    async def accept(request: Request, body: schemas.Link, wait: Wait = 0) -> Response:
        """Makes a link a fact in the store, and removes our copies of it."""
        return await start(request, "accept", dict(body), wait)

    @app.post("/v1/reject", **_STARTS)
    async def reject(request: Request, body: schemas.Reject, wait: Wait = 0) -> Response:
        """Removes our copies of a link, and keeps it from being proposed, until `clear`."""
        return await start(request, "reject", dict(body), wait)

    @app.get("/v1/jobs", response_model=list[schemas.JobView], tags=["jobs"])
    async def list_jobs() -> Response:
        """The latest first, without their results."""
        return reply([job.summary for job in reversed(jobs.all.values())])

    @app.get("/v1/jobs/{job}", **_JOB)
    async def show_job(job: str, wait: Wait = 0) -> Response:
        """Its progress, or its result."""
        return await _after(jobs.find(job), wait)

    @app.delete("/v1/jobs/{job}", **_JOB)
    async def cancel_job(request: Request, job: str, wait: Wait = 0) -> Response:
        """Stops it. A training can be resumed, and what a write has written can be undone."""
        found = jobs.find(job)
        if found.lane != "looking":
            require_write(request)
        jobs.cancel(found)
        return await _after(found, wait)

    @app.get("/v1/jobs/{job}/report", tags=["jobs"], response_class=Response)
    async def job_report(job: str) -> Response:
        """A finished evaluation, as a web page."""
        if not (page := jobs.find(job).page):
            raise Refusal(404, "That job has no report. Only an evaluation that is done has one.")
        return Response(page, media_type="text/html")


async def _after(job: Job, seconds: float) -> Response:
    await job.wait(seconds)
    return reply(job.view)
