"""The JSON API's requests and replies. No request can name a file or an address."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from kgplugin.options import (
    Beam,
    Count,
    Language,
    Links,
    Options,
    Probability,
    RowOptions,
    Seconds,
    Texts,
    TNorm,
    TrainOptions,
)


class Body(Options):
    model_config = ConfigDict(defer_build=False)  # FastAPI misreads a model that is not built


class Modelled(Body):
    model: str | None = None


class Ranked(RowOptions, Modelled):
    explain: bool = False


class Predict(Ranked):
    head: str | list[str] | None = None
    relation: str | None = None
    tail: str | list[str] | None = None
    type: str | None = None


class Search(Ranked):
    beam: Beam | None = None
    cqd: TNorm | None = None
    timeout: Seconds | None = None


class Query(Search):
    text: str
    parameters: dict[str, Any] = {}
    plan: bool = False


class Asking(Ranked):
    language: Language | None = None
    timeout: Seconds | None = None


class Ask(Asking):
    question: str


class Similar(Modelled):
    entity: str
    top: Annotated[int, Field(ge=0)] = 10
    type: str | None = None


class Rules(Modelled):
    relation: Texts = []
    kind: Literal["all", "paths", "constants"] = "all"
    top: Annotated[int, Field(ge=0)] = 20


class Names(Body):
    ids: Annotated[list[str], Field(max_length=10_000)]


class Use(Body):
    use: str | None = None
    rollback: str | None = None


class Sync(Body):
    """It reads the sources that `serve` was given, or else those of the last sync."""


class Train(TrainOptions, Body):
    @model_validator(mode="after")
    def _names_no_file(self) -> "Train":
        if "encoder" in self.settings:
            raise ValueError(
                "A caller cannot name an encoder. Set KGPLUGIN_ENCODER where the service runs."
            )
        return self


class Evaluate(Modelled):
    relation: Texts = []
    parts: bool = False
    sampled: bool = False


class Write(Modelled):
    relation: Texts = []
    type: Texts = []
    min_score: Probability | None = None
    top: Count | None = None
    links: Links | None = None
    materialize: bool = False
    dry_run: bool = False
    limit: Count | None = Field(default=None, description="The most rows that a dry run lists.")


class Undo(Body):
    run: str


class Link(Body):
    head: str
    relation: str
    tail: str


class Reject(Link):
    clear: bool = False


class Table(BaseModel):
    columns: list[str]
    rows: list[dict[str, Any]]
    model: str | None
    notes: list[str]
    version: str = Field(description="Of the snapshot and models that answered.")


class Answered(Table):
    query: str = Field(description="That the question became.")


class JobView(BaseModel):
    job: str
    verb: str
    dry_run: bool = False
    state: Literal["queued", "running", "done", "failed", "cancelled"] = "queued"
    created: str
    ended: str | None = None
    version: str = Field(description="That was being served when the job was made.")
    progress: dict[str, Any] | None = Field(
        default=None, description="stage, done, total and note."
    )
    result: dict[str, Any] | None = None
    error: str | None = None


class Failure(BaseModel):
    error: str = Field(description="The cause, and then the remedy.")
