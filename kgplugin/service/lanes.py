"""Threads that answer requests. Single predictions have their own, so no slow query delays them."""

import asyncio
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event, Lock
from time import monotonic
from typing import Any, NamedTuple, TypeVar

from starlette.requests import Request

from kgplugin import Error, Rows, Workspace
from kgplugin.service.replies import Refusal
from kgplugin.service.telemetry import Metrics

Result = TypeVar("Result")

_CORES = os.cpu_count() or 1
_QUICK_SECONDS = 0.02


class _Lane:
    def __init__(self, name: str, threads: int, most: int, metrics: Metrics) -> None:
        self._pool, self._most, self._taken = ThreadPoolExecutor(threads, name), most, 0
        metrics.waiting.labels(name).set_function(lambda: self._taken)

    @contextmanager
    def _place(self) -> Iterator[None]:
        if self._taken >= self._most:
            raise Refusal(
                429,
                f"{self._most} requests are running or waiting, which is the limit. Try again "
                "shortly, or raise --max-requests.",
            )
        self._taken += 1
        try:
            yield
        finally:
            self._taken -= 1


class Queries(_Lane):
    def __init__(self, most: int, seconds: float, metrics: Metrics) -> None:
        super().__init__("queries", max(4, _CORES), most, metrics)
        self._seconds = seconds

    async def run(self, request: Request, work: Callable[[Event], Result]) -> Result:
        """The event that `work` gets is set if the client leaves, or the time runs out."""
        loop, stop = asyncio.get_running_loop(), Event()

        def unless_stopped() -> Result:
            if stop.is_set():
                raise Refusal(429, "The service was too busy to start on this. Try again shortly.")
            return work(stop)

        async def watch() -> None:
            while (await request.receive())["type"] != "http.disconnect":
                pass
            stop.set()

        with self._place():
            watching, timer = (
                loop.create_task(watch()),
                loop.call_later(self._seconds + 1, stop.set),
            )
            try:
                return await loop.run_in_executor(self._pool, unless_stopped)
            finally:
                stop.set()
                watching.cancel()
                timer.cancel()


class Question(NamedTuple):
    """All of a prediction but its entity."""

    workspace: Workspace
    end: str  # "heads" or "tails"
    options: tuple[tuple[str, Any], ...]

    @property
    def model_in_version(self) -> tuple[int, Any]:
        return id(self.workspace), dict(self.options)["model"]

    def ask(self, entities: list[str]) -> list[Rows]:
        arguments: dict[str, Any] = {self.end: entities, **dict(self.options)}
        return self.workspace.predict_each(**arguments)


class Predictions(_Lane):
    """Those that wait for a thread with the same question are answered together."""

    def __init__(self, most: int, metrics: Metrics) -> None:
        super().__init__("predictions", _CORES, most, metrics)
        self._batches: dict[Question, tuple[list[str], asyncio.Future[list[Rows | Error]]]] = {}
        self._lock = Lock()
        self._quick: object = None  # the model whose last answer was quick

    async def run(self, question: Question, entity: str) -> Rows:
        with self._place():
            await asyncio.sleep(0)  # lets the requests that came with this one be counted
            if self._taken == 1 and self._quick == question.model_in_version:
                (found,) = self._timed(question, [entity])  # waking a thread would take as long
            else:
                found = await self._in_batch(question, entity)
        if isinstance(found, Error):
            raise found
        return found

    async def _in_batch(self, question: Question, entity: str) -> Rows | Error:
        with self._lock:
            if question not in self._batches:
                loop = asyncio.get_running_loop()
                self._batches[question] = (
                    [],
                    loop.run_in_executor(self._pool, self._answer, question),
                )
            entities, answers = self._batches[question]
            entities.append(entity)
            place = len(entities) - 1
        return (await answers)[place]

    def _answer(self, question: Question) -> list[Rows | Error]:
        with self._lock:
            entities, _ = self._batches.pop(question)
        return self._timed(question, entities)

    def _timed(self, question: Question, entities: list[str]) -> list[Rows | Error]:
        started, found = monotonic(), _each_or_its_error(question, entities)
        is_quick = isinstance(found[0], Rows) and monotonic() - started < _QUICK_SECONDS
        self._quick = question.model_in_version if is_quick else None
        return found


def _each_or_its_error(question: Question, entities: list[str]) -> list[Rows | Error]:
    try:
        return [*question.ask(entities)]
    except Error as error:
        if len(entities) == 1:
            return [error]
    return [_each_or_its_error(question, [entity])[0] for entity in entities]
