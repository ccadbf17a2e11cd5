"""A tuning's folder: its trials, its grid's results, and its best training so far."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kgplugin.storage.checkpoints import CheckpointFolder
from kgplugin.storage.formats import read_json, write_json
from kgplugin_connectors.errors import UsageError, WorkspaceError
from kgplugin_connectors.files import replacing


@dataclass(frozen=True)
class StudyFolder:
    folder: Path

    @property
    def journal(self) -> Path:
        return self.folder / "trials.jsonl"

    @property
    def best(self) -> CheckpointFolder:
        return CheckpointFolder(self.folder / "best")

    def found(self) -> dict[str, Any]:
        """What the best training was given, and its MRR."""
        has_one = (self.best.folder / "state.safetensors").exists()
        return dict(self.best.load()[1]["found"]) if has_one else {"mrr": 0}

    def open(self, question: dict[str, Any], resume: bool) -> dict[str, Any]:
        """The study's record. A study goes on only with the same graph and the same choices."""
        file = self.folder / "study.json"
        if not resume:
            if self.folder.exists() and not file.exists() and any(self.folder.glob("[!.]*")):
                raise WorkspaceError(f"{self.folder} is not a tuning's. Use another --name.")
            shutil.rmtree(self.folder, ignore_errors=True)
            self.folder.mkdir(parents=True)
            self.save({"question": question, "cells": []})
        elif not file.exists():
            raise WorkspaceError(
                f"There is no tuning named {self.folder.name!r} to resume. Leave out --resume."
            )
        record: dict[str, Any] = read_json(file)
        for name in (name for name in question if question[name] != record["question"].get(name)):
            raise UsageError(
                f"That tuning had another {name}. Repeat it as it was, or leave out --resume."
            )
        Path(f"{self.journal}.lock").unlink(missing_ok=True)  # Optuna's, left by a kill
        return record

    def save(self, record: dict[str, Any]) -> None:
        with replacing(self.folder / "study.json") as scratch:
            write_json(scratch, record)
