"""The options of each verb, checked once for Python, the command line and YAML."""

import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    ValidationError,
    model_validator,
)

from kgplugin.algebra.shapes import SHAPES
from kgplugin.graph.conditions import FORM, is_condition
from kgplugin_connectors.errors import UsageError, suggestion
from kgplugin_connectors.records import PATIENCE_SECONDS

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600}
_HITS = [1, 3, 5, 10]
_NUMBER = r"\d+(?:\.\d+)?"


def _seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    text = value.lower().replace(" ", "").replace("min", "m").replace("sec", "s")
    if not re.fullmatch(f"({_NUMBER}[smh])+|{_NUMBER}", text):
        raise ValueError("write a duration such as 90s, 10m or 1h30m")
    return sum(float(n) * _UNITS[unit] for n, unit in re.findall(f"({_NUMBER})([smh]?)", text))


def _listed(value: Any) -> Any:
    if isinstance(value, dict):
        return [
            f"{k}={','.join(map(str, v)) if isinstance(v, list) else v}" for k, v in value.items()
        ]
    return [] if value is None else [value] if isinstance(value, str | int) else value


def _assigned(value: Any) -> Any:
    if not isinstance(pairs := value if isinstance(value, dict) else _listed(value), dict):
        if not isinstance(pairs, list | tuple) or not all("=" in str(pair) for pair in pairs):
            raise ValueError("write NAME=VALUE, such as layers=3")
        pairs = dict(str(pair).split("=", 1) for pair in pairs)
    return {str(name).strip().replace("-", "_"): _typed(given) for name, given in pairs.items()}


def _typed(value: Any) -> Any:
    """So that a setting is the same from the command line as from Python."""
    try:
        return json.loads(value.lower()) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return value.strip()


def _comma_separated(value: Any) -> Any:
    parts = [part.strip() for part in value.split(",")] if isinstance(value, str) else value
    if isinstance(parts, list | tuple) and not 2 <= len(parts) == len(set(map(str, parts))) <= 3:
        raise ValueError(
            "name three different columns, for head, relation and tail, or two for a pair"
        )
    return parts


def _web_page(path: str | None) -> str | None:
    if path is not None and Path(path).suffix.lower() not in (".html", ".htm"):
        raise ValueError("the report is a web page, so name a file that ends in .html")
    return path


Count = Annotated[int, Field(ge=1)]
Probability = Annotated[float, Field(ge=0, le=1)]
Seconds = Annotated[Annotated[float, Field(gt=0)], BeforeValidator(_seconds)]
Links = Annotated[list[tuple[str, str, str]], Field(min_length=1, max_length=10_000)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")]
Seed = Annotated[int, Field(ge=0, lt=2**63)]
Texts = Annotated[list[str], BeforeValidator(_listed)]


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return {} if given is None or given is True else given
        given = {str(key).replace("-", "_"): value for key, value in given.items()}
        for key in given.keys() - cls.model_fields.keys():
            known = ", ".join(cls.model_fields)
            remedy = suggestion(key, cls.model_fields, f"Use {known}." if known else "Remove it.")
            raise ValueError(f"unknown key {key!r}. {remedy}")
        return given


def _condition(text: str) -> str:
    if not is_condition(text):
        raise ValueError(FORM)
    return text


class ReadOptions(Options):
    key: Texts = []
    columns: Annotated[list[str] | None, BeforeValidator(_comma_separated)] = None
    relation: Annotated[str, Field(min_length=1)] | None = None
    include_relation: Texts = []
    exclude_relation: Texts = []
    include_type: Texts = []
    exclude_type: Texts = []
    include_graph: Texts = []
    exclude_graph: Texts = []
    type_predicate: Texts = []
    where: Annotated[
        list[Annotated[str, AfterValidator(_condition)]], BeforeValidator(_listed)
    ] = []
    skip: Annotated[
        list[Literal["schema", "blank-nodes", "literals"]], BeforeValidator(_listed)
    ] = []
    query: Annotated[str, Field(min_length=1, max_length=100_000)] | None = None
    update_url: str | None = None
    timeout: Seconds = PATIENCE_SECONDS

    @model_validator(mode="after")
    def _pairs_have_a_relation(self) -> "ReadOptions":
        if self.columns and len(self.columns) == 2 and not self.relation:
            raise ValueError("Two columns hold no relation. Name three, or give --relation.")
        return self


class SyncOptions(ReadOptions):
    sources: Annotated[Texts, Field(min_length=1)]

    @model_validator(mode="before")
    @classmethod
    def _sources_alone(cls, given: Any) -> Any:
        return {"sources": given} if isinstance(given, str | list) else given


class TrainOptions(Options):
    model: str = "auto"
    name: Name | None = None
    time: Seconds | None = None
    epochs: Count | None = None
    dim: Annotated[int, Field(ge=2, le=16_384)] | None = None
    negatives: Count | None = None
    seed: Seed | None = None
    device: str = "auto"
    resume: bool = False
    relation: Texts = []
    holdout: Annotated[float, Field(gt=0, le=0.3)] | None = None
    split_by: str | None = None
    update: bool = False
    estimate: bool = False
    host_table: bool = False
    settings: Annotated[
        dict[str, bool | int | float | str | list[int | float]], BeforeValidator(_assigned)
    ] = {}

    @model_validator(mode="after")
    def _one_way_to_go_on(self) -> "TrainOptions":
        if self.update and self.resume:
            raise ValueError("--resume and --update exclude each other. Keep one.")
        if self.estimate and (self.update or self.resume):
            raise ValueError("--estimate is of a fresh training. Leave out --update and --resume.")
        return self

    def learning(self) -> dict[str, Any]:
        """Those that shape the model."""
        return self.model_dump(
            exclude_defaults=True,
            exclude={"name", "device", "resume", "update", "estimate", "host_table"},
        )


class RankOptions(Options):
    timeout: Seconds = 120


class Range(Options):
    low: Annotated[int | float, BeforeValidator(_typed)]
    high: Annotated[int | float, BeforeValidator(_typed)]
    log: bool = False
    step: Count = 1

    @model_validator(mode="after")
    def _rises(self) -> "Range":
        if not (0 if self.log else -math.inf) < self.low <= self.high < math.inf:
            raise ValueError("low must be at most high and, with log, above 0. Correct them.")
        if self.step > 1 and (self.log or not isinstance(self.low + self.high, int)):
            raise ValueError("step goes with whole numbers, and without log. Leave it out.")
        return self


def _range_or_list(value: Any) -> Any:
    return check(Range, value, "space") if isinstance(value, dict) else value


Value = Annotated[StrictBool | int | float | str | None, BeforeValidator(_typed)]
Values = Annotated[list[Value], Field(min_length=1, max_length=1000)]


class TuneOptions(Options):
    models: Annotated[Texts, Field(min_length=1)] = ["complex"]
    name: Name = "tuned"
    time: Seconds | None = None
    trials: Count | None = None
    trial_time: Seconds | None = None
    space: dict[str, Annotated[Values | Range, BeforeValidator(_range_or_list)]] = {}
    grid: dict[str, Values] = {}
    fixed: Annotated[dict[str, Any], BeforeValidator(_assigned)] = {}
    seed: Seed = 0
    device: str = "auto"
    resume: bool = False


class AlignOptions(Options):
    top: Annotated[int, Field(ge=1, le=20)] | None = None
    min_score: Probability | None = None
    relation: Annotated[str, Field(min_length=1)] | None = None
    seed: Seed = 0
    write: bool = False
    dry_run: bool = False
    materialize: bool = False
    to: str | None = None

    @model_validator(mode="after")
    def _writes_one_to_one(self) -> "AlignOptions":
        if self.write and self.top:
            raise ValueError("--write takes the one-to-one matching. Leave out --top.")
        if not self.write and (self.dry_run or self.materialize or self.to):
            raise ValueError("--dry-run, --materialize and --to concern --write. Add that.")
        return self


Beam = Annotated[int, Field(ge=1, le=100_000)]
Language = Literal["sparql", "cypher"]
TNorm = Literal["product", "min"]
Split = Literal["valid", "test"]


class EvaluateOptions(Options):
    on: str | None = None
    relation: Texts = []
    report: Annotated[str | None, AfterValidator(_web_page)] = None
    parts: bool = False
    sampled: bool = False
    queries: str | None = None
    split: Split = "test"
    count: Count | None = None
    beam: Beam | None = None
    cqd: TNorm | None = None
    metrics: bool = False
    ties: Literal["realistic", "optimistic", "pessimistic"] = "realistic"
    average: Literal["micro", "macro"] = "micro"
    hits: Annotated[list[Count], BeforeValidator(_listed), Field(max_length=100)] = _HITS
    rivals: Annotated[int, Field(ge=1, le=10_000)] | None = None
    classification: bool = False

    @model_validator(mode="after")
    def _links_or_queries(self) -> "EvaluateOptions":
        shaping = self.ties, self.average, self.hits, self.rivals
        if not self.metrics and shaping != ("realistic", "micro", _HITS, None):
            raise ValueError("--ties, --average, --hits and --rivals shape --metrics. Add that.")
        if self.queries and (self.metrics or self.classification):
            raise ValueError("--queries goes with neither --metrics nor --classification.")
        if self.queries and (self.on or self.relation or self.report or self.parts or self.sampled):
            raise ValueError(
                "--queries goes with none of --on, --relation, --report, --parts and --sampled."
            )
        if not self.queries and (self.beam or self.cqd or self.split != "test"):
            raise ValueError("--split, --beam and --cqd concern --queries. Name its folder.")
        return self

    @model_validator(mode="before")
    @classmethod
    def _on_is_a_word(cls, given: Any) -> Any:
        if isinstance(given, dict):  # YAML reads the key `on` as true
            return {"on" if key in (True, "True") else key: value for key, value in given.items()}
        return given


class RowOptions(Options):
    top: Annotated[int, Field(ge=0, le=1_000_000)] = 10
    min_score: Probability | None = None


class QueryOptions(RowOptions):
    parameters: dict[str, Any] = {}
    beam: Beam | None = None
    cqd: TNorm | None = None
    timeout: Seconds = 120
    max_cost: Count | None = None
    max_rows: Count | None = None
    model: str | None = None


class AskOptions(QueryOptions):
    question: str
    language: Language | None = None
    explain: bool = False


class SampleOptions(Options):
    folder: str
    count: Annotated[int, Field(ge=1, le=100_000)]
    shape: Annotated[list[Literal[*SHAPES]], BeforeValidator(_listed)] = []  # type: ignore[valid-type]
    split: Split
    seed: Annotated[int, Field(ge=0)]


class CutOptions(Options):
    folder: str
    share: Annotated[float, Field(ge=0.05, le=0.95)]
    holdout: Annotated[float, Field(gt=0, le=0.3)]
    seed: Annotated[int, Field(ge=0)]


class ListOptions(Options):
    top: Annotated[int, Field(ge=0)]
    relation: Texts = []
    order: Literal["least", "most"] | None = None
    kind: Literal["all", "paths", "constants"] = "all"


class WriteOptions(Options):
    relation: Texts = []
    type: Texts = []
    min_score: Probability | None = None
    top: Count = 10
    dry_run: bool = False
    materialize: bool = False
    to: str | None = None


class ChosenLinks(Options):
    links: Links


Checked = TypeVar("Checked", bound=Options)


def check(kind: type[Checked], given: Any, where: str = "") -> Checked:
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        raise UsageError(described(error.errors()[0], where)) from error


def described(fault: Mapping[str, Any], where: str = "") -> str:
    """One of pydantic's errors, as a sentence."""
    place = ".".join(map(str, fault["loc"]))
    cause = fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "missing":
        cause = "this key is needed; add it" if place else "the options are missing; give them"
    elif fault["type"] in ("model_type", "model_attributes_type"):
        cause = "expected keys and values, such as `key: value`"
    elif fault["type"] == "string_pattern_mismatch":
        cause = "use at most 64 letters, digits, dots, hyphens and underscores"
    elif not cause.endswith((".", "?")):
        cause = f"{cause[0].lower()}{cause[1:]}, not {fault['input']!r:.80}"
    message = ": ".join(filter(None, [where, place, cause]))
    return message if message.endswith((".", "?")) else f"{message}."
