"""A job's process. It reads its orders from stdin, and reports in JSON lines on stdout.

When stdin closes, because the job was cancelled or the service died, it stops as at a Ctrl-C.
"""

import json
import logging
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from queue import SimpleQueue
from tempfile import TemporaryDirectory
from typing import Any

import kgplugin
from kgplugin.progress import Progress

GRACE_SECONDS = 10
# Starting takes longer than these do, so after one it waits for another.
BRIEF = ("accept", "reject", "undo")
_REPORT_SECONDS, _NICENESS = 0.2, 10


def _listen(orders: SimpleQueue[bytes]) -> None:
    for line in os.fdopen(os.dup(0), "rb"):
        orders.put(line)
    orders.put(b"")
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(GRACE_SECONDS)
    os._exit(1)


def _perform(
    workspace: "kgplugin.Workspace", verb: str, arguments: dict[str, Any]
) -> dict[str, Any]:
    if verb == "evaluate":
        with TemporaryDirectory() as scratch:
            page = Path(scratch, "report.html")
            report = workspace.evaluate(**arguments, report=page)
            del report["report"]
            return {"result": report, "page": page.read_text(encoding="utf-8")}
    limit = arguments.pop("limit", None)
    result = getattr(workspace, verb)(*arguments.pop("sources", ()), **arguments)
    if isinstance(result, kgplugin.Rows):
        listed = {"columns": result.columns, "rows": result[:limit], "total": len(result)}
        return {"result": listed | {"model": result.model, "notes": result.notes}}
    return {"result": result}


def _outcome(
    workspace: "kgplugin.Workspace", verb: str, arguments: dict[str, Any]
) -> dict[str, Any]:
    try:
        return _perform(workspace, verb, arguments)
    except kgplugin.Error as error:
        return {"error": str(error)}
    except Exception as error:
        from kgplugin.service.telemetry import log, log_to_stderr

        log_to_stderr()
        log("job crashed", logging.ERROR, trace=True, verb=verb)
        return {"error": f"The job met a {type(error).__name__}. See the service's log."}


def main(folder: str) -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if hasattr(os, "nice"):
        os.nice(_NICENESS)  # queries come first
    reports, last = os.fdopen(os.dup(1), "w", encoding="utf-8"), ("", 0.0)
    os.dup2(2, 1)  # whatever a library prints is no report

    def send(**message: Any) -> None:
        print(json.dumps(message), file=reports, flush=True)

    def on_progress(now: Progress) -> None:
        nonlocal last
        if now.stage != last[0] or time.monotonic() - last[1] > _REPORT_SECONDS:
            last = now.stage, time.monotonic()
            send(progress=asdict(now))

    orders = SimpleQueue[bytes]()
    with suppress(KeyboardInterrupt):
        threading.Thread(target=_listen, args=[orders], daemon=True).start()
        workspace = kgplugin.Workspace(folder, on_progress)
        for verb, arguments in map(json.loads, iter(orders.get, b"")):
            signal.signal(signal.SIGINT, signal.default_int_handler)
            send(began=True)
            outcome = _outcome(workspace, verb, arguments)
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            send(**outcome, waits=verb in BRIEF)
            if verb not in BRIEF:
                break
    os._exit(0)  # unloading torch takes a second, which the caller would wait for


if __name__ == "__main__":
    main(sys.argv[1])
