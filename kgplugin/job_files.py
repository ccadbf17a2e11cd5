"""The YAML files of `run` and `tune`."""

from pathlib import Path
from typing import Any

import yaml
from pydantic import model_validator

from kgplugin.options import (
    Checked,
    EvaluateOptions,
    Options,
    SyncOptions,
    TrainOptions,
    TuneOptions,
    WriteOptions,
    check,
)
from kgplugin_connectors.errors import UsageError

_MOST_YAML_BYTES = 100_000


class Job(Options):
    """A YAML file for `run`. Links are written only if it has a `write` key."""

    sync: SyncOptions
    train: TrainOptions | None = TrainOptions()
    evaluate: EvaluateOptions | None = EvaluateOptions()
    write: WriteOptions | None = None
    tune: TuneOptions | None = None  # which `run` leaves to `tune`

    @model_validator(mode="before")
    @classmethod
    def _switches(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {k: None if v is False else {} if v is None else v for k, v in given.items()}


class TuningJob(Job):
    """The same file, as `tune` reads it."""

    sync: SyncOptions | None = None  # type: ignore[assignment]
    tune: TuneOptions


def read_job(kind: type[Checked], path: Path) -> Checked:
    try:
        if path.stat().st_size > _MOST_YAML_BYTES:
            raise UsageError(
                f"{path} is over {_MOST_YAML_BYTES:,} bytes. Name the job's YAML file."
            )
        text = path.read_bytes()
        _refuse_repeats(yaml.compose(text, yaml.SafeLoader), path)
        return check(kind, yaml.safe_load(text), str(path))
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Name the job's file.") from error
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise UsageError(f"{path} is not valid YAML. Correct it:\n{error}") from error


def _refuse_repeats(root: yaml.Node | None, path: Path) -> None:
    """YAML would keep the last of two equal keys, and drop the other's settings in silence."""
    sections = [root, *(v for _, v in root.value)] if isinstance(root, yaml.MappingNode) else []
    for section in sections:
        keys = [key for key, _ in section.value] if isinstance(section, yaml.MappingNode) else []
        for position, key in enumerate(keys):
            if any(key.value == earlier.value for earlier in keys[:position]):
                line = key.start_mark.line + 1
                raise UsageError(f"{path}, line {line}: {key.value!r} appears twice. Keep one.")
