"""The connector seam: the batches that a source yields, and the links that a sink takes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol, TypeAlias

import pyarrow as pa

BATCH_ROWS = 100_000
RUN_TAG = "_kg_run"  # the property that marks a relationship as materialized by a run

Column: TypeAlias = pa.Array  # strings, plain or dictionary-encoded
Split: TypeAlias = Literal["train", "valid", "test"]


def column(texts: Sequence[str | None]) -> Column:
    return pa.array(texts, pa.string())


@dataclass(frozen=True)
class Entities:
    """Entities that exist whether or not an edge touches them."""

    ids: Column


@dataclass(frozen=True)
class Edges:
    """Edges between entities. Those of `valid` and `test` only evaluate.

    An edge with `properties` (a JSON object) is a relationship of its own, so parallel ones
    are kept. Without, it is a statement, and saying it twice adds nothing.
    """

    head: Column
    relation: Column
    tail: Column
    properties: Column | None = None
    split: Split = "train"


@dataclass(frozen=True)
class Types:
    entity: Column
    type: Column


@dataclass(frozen=True)
class Literals:
    """Values as RDF spells them: text, a datatype IRI, and a language or the empty string."""

    entity: Column
    property: Column
    value: Column
    datatype: Column
    language: Column


@dataclass(frozen=True)
class Names:
    """Readable names of relations and types. An entity's name is one of its literals."""

    ids: Column
    names: Column


@dataclass(frozen=True)
class Skipped:
    reason: str
    count: int


@dataclass(frozen=True)
class Key:
    """The property that identifies the nodes of one Neo4j label."""

    property: str
    chosen_by: Literal["option", "constraint", "name", "uniqueness", "guess"]


@dataclass(frozen=True)
class Origin:
    """Where facts came from, with what a sink needs to find them again. Holds no credential."""

    kind: Literal["neo4j", "oxigraph", "file", "memory"]
    location: str
    keys: dict[str, Key] = field(default_factory=dict)

    @property
    def is_store(self) -> bool:
        return self.kind in ("neo4j", "oxigraph")


Batch: TypeAlias = Entities | Edges | Types | Literals | Names | Skipped | Origin


class Source(Protocol):
    def read(self) -> Iterator[Batch]:
        """Yields asserted facts only, never what a sink wrote, and its Origin."""


class PredictedLink(NamedTuple):
    head: str
    relation: str
    tail: str
    score: float
    model: str
    run: str
    materialized: bool = False  # the link itself, tagged, rather than its description


class Sink(Protocol):
    def write(self, links: Sequence[PredictedLink]) -> list[PredictedLink]:
        """Stores links and returns those that now belong to their run.

        A link that is a fact by now, or that another run wrote, is left as it is.
        """

    def retract(self, links: Sequence[PredictedLink]) -> list[PredictedLink]:
        """Removes those links that still belong to their run, and returns them."""

    def undo(self, run: str) -> int:
        """Removes all that a run wrote, and returns the number of links."""
