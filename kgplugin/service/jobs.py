"""Long verbs, each run in a process of its own."""

import asyncio
import json
import logging
import os
import secrets
import sys
from asyncio.subprocess import PIPE, Process
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from kgplugin.service.replies import Refusal
from kgplugin.service.schemas import JobView
from kgplugin.service.settings import READ_TOKEN, WRITE_TOKEN
from kgplugin.service.telemetry import Metrics, log
from kgplugin.service.worker import BRIEF, GRACE_SECONDS

_MOST_UNFINISHED, _MOST_KEPT = 8, 16  # in a lane
_LONGEST_LINE, _IDLE_SECONDS = 1 << 30, 300
_DIED = (
    "The job's process ended without a result, perhaps for lack of memory. See the service's log."
)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def changes(verb: str, arguments: dict[str, Any]) -> bool:
    return verb != "evaluate" and not arguments.get("dry_run")


@dataclass
class Job:
    view: JobView
    arguments: dict[str, Any]
    page: str | None = None  # of an evaluation
    cancelled: asyncio.Event = field(default_factory=asyncio.Event)
    ended: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def summary(self) -> dict[str, Any]:
        return self.view.model_dump(exclude={"result"})

    @property
    def lane(self) -> str:
        """A lane runs one job at a time, so a training follows its sync but holds no undo up."""
        if not changes(self.view.verb, self.arguments):
            return "looking"
        return "learning" if self.view.verb in ("sync", "train") else "writing"

    async def wait(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self.ended.wait(), seconds)


class Jobs:
    def __init__(
        self, folder: Path, refresh: Callable[[], Awaitable[None]], metrics: Metrics
    ) -> None:
        self._folder, self._refresh, self._metrics = folder, refresh, metrics
        self.all: dict[str, Job] = {}
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._tasks: set[asyncio.Task[None]] = set()
        self._idle: tuple[Process, asyncio.TimerHandle] | None = None  # after a brief job

    def find(self, name: str) -> Job:
        if name not in self.all:
            raise Refusal(
                404, "There is no such job. Old ones are forgotten, as are all at a restart."
            )
        return self.all[name]

    def start(self, verb: str, arguments: dict[str, Any], version: str) -> Job:
        view = JobView(job=secrets.token_hex(6), verb=verb, created=_now(), version=version)
        job = Job(view, arguments)
        view.dry_run = bool(arguments.get("dry_run"))
        alike = [other for other in self.all.values() if other.lane == job.lane]
        if sum(not other.ended.is_set() for other in alike) >= _MOST_UNFINISHED:
            raise Refusal(429, f"{_MOST_UNFINISHED} such jobs are unfinished. Wait, or cancel one.")
        for old in [other for other in alike if other.ended.is_set()][:-_MOST_KEPT]:
            del self.all[old.view.job]
        self.all[view.job] = job
        self._tasks.add(task := asyncio.create_task(self._run(job)))
        task.add_done_callback(self._tasks.discard)
        return job

    def cancel(self, job: Job) -> None:
        job.cancelled.set()
        if job.view.state == "queued":
            self._end(job, {})

    async def close(self) -> None:
        for job in self.all.values():
            self.cancel(job)
        await asyncio.gather(*self._tasks)
        await self._dismiss_idle()

    async def _run(self, job: Job) -> None:
        async with self._turns[job.lane]:
            if job.ended.is_set():
                return
            job.view.state = "running"
            log("job started", job=job.view.job, verb=job.view.verb)
            try:
                outcome = await self._outcome(job)
            except OSError as error:
                outcome = {"error": f"The job's process could not be run: {error}."}
            await self._refresh()  # so that whoever sees the job done is served its result
            self._end(job, outcome)

    def _take_idle(self) -> Process | None:
        if self._idle is None:
            return None
        (process, dismissal), self._idle = self._idle, None
        dismissal.cancel()
        is_dismissed = process.stdin is None or process.stdin.is_closing()
        return None if is_dismissed or process.returncode is not None else process

    async def _dismiss_idle(self) -> None:
        if process := self._take_idle():
            process.kill()
            await process.wait()

    async def _new_process(self) -> Process:
        return await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "kgplugin.service.worker", self._folder),
            stdin=PIPE,
            stdout=PIPE,
            env={key: v for key, v in os.environ.items() if key not in (READ_TOKEN, WRITE_TOKEN)},
            limit=_LONGEST_LINE,
            start_new_session=True,  # a Ctrl-C is for the service to pass on
        )

    async def _outcome(self, job: Job) -> dict[str, Any]:
        if job.lane == "learning":
            await self._dismiss_idle()  # it has the snapshot open, and memory may be short
        if job.view.verb in BRIEF and (process := self._take_idle()):
            outcome = await self._outcome_in(process, job)
            if outcome or job.cancelled.is_set():  # or else it had died before it began
                return outcome
        return await self._outcome_in(await self._new_process(), job)

    async def _outcome_in(self, process: Process, job: Job) -> dict[str, Any]:
        orders, reports, outcome = process.stdin, process.stdout, dict[str, Any]()
        assert orders
        assert reports

        async def stop_if_cancelled() -> None:
            await job.cancelled.wait()
            orders.close()
            await asyncio.sleep(GRACE_SECONDS + 2)
            process.kill()

        orders.write(json.dumps([job.view.verb, job.arguments]).encode() + b"\n")
        stopping = asyncio.create_task(stop_if_cancelled())
        while not outcome.get("waits") and (line := await reports.readline()).endswith(b"\n"):
            outcome |= json.loads(line)
            job.view.progress = outcome.get("progress")
        if outcome.get("waits") and not orders.is_closing():
            self._idle = process, asyncio.get_running_loop().call_later(_IDLE_SECONDS, orders.close)
        else:
            await process.wait()
            orders.close()
        stopping.cancel()
        return outcome

    def _end(self, job: Job, outcome: dict[str, Any]) -> None:
        view, job.page = job.view, outcome.get("page")
        view.result, view.error, view.ended = outcome.get("result"), outcome.get("error"), _now()
        if view.result is not None:
            view.state = "done"
        elif job.cancelled.is_set():
            view.state = "cancelled"
        else:
            view.state, view.error = "failed", view.error or _DIED
        view.progress = None
        job.ended.set()
        self._metrics.jobs.labels(view.verb, view.state).inc()
        level = logging.WARNING if view.state == "failed" else logging.INFO
        log("job ended", level, job=view.job, verb=view.verb, state=view.state, error=view.error)
