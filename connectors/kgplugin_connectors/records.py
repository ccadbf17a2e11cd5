"""The connector seam: the batches that a source yields, and the links that a sink takes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol, TypeAlias

import pyarrow as pa

BATCH_ROWS = 100_000
DEFAULT_GRAPH = "default"
PATIENCE_SECONDS = 120
RUN_TAG = "_kg_run"  # the property that marks a relationship as materialized by a run
VECTOR_PREFIX = "_kg_vector_"  # starts the name of a node's property that a model exported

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
class Note:
    text: str


@dataclass(frozen=True)
class Key:
    """The property, or the several, that identify the nodes of one Neo4j label."""

    property: str | list[str]
    chosen_by: Literal["option", "constraint", "name", "uniqueness", "guess"]

    def names(self) -> list[str]:
        return [self.property] if isinstance(self.property, str) else self.property


@dataclass(frozen=True)
class Graphs:
    """A choice among RDF graphs. None is the unnamed one, which users call `default`."""

    included: Sequence[str] = ()
    excluded: Sequence[str] = ()

    def has(self, graph: str | None) -> bool:
        name = graph or DEFAULT_GRAPH
        return name not in self.excluded and (name in self.included or not self.included)


@dataclass(frozen=True)
class Reading:
    """What the user says about how to read. Each source takes what concerns it."""

    keys: Sequence[str] = ()
    columns: Sequence[str] | None = None
    relation: str | None = None
    query: str | None = None
    graphs: Graphs = field(default_factory=Graphs)
    update_url: str | None = None
    timeout: float = PATIENCE_SECONDS


@dataclass(frozen=True)
class Origin:
    """Where facts came from, with what a sink needs to find them again. Holds no credential."""

    kind: Literal["neo4j", "oxigraph", "sparql", "file", "memory"]
    location: str
    keys: dict[str, Key] = field(default_factory=dict)
    update_url: str | None = None
    graphs: Graphs = field(default_factory=Graphs)

    @property
    def is_store(self) -> bool:
        return self.kind not in ("file", "memory")


@dataclass(frozen=True)
class Heeded:
    """Says that an option applied to something, so that one that never did can be refused."""

    option: str
    value: str | None = None


Batch: TypeAlias = Entities | Edges | Types | Literals | Names | Skipped | Note | Heeded | Origin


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


Links: TypeAlias = Sequence[PredictedLink]
Triple: TypeAlias = tuple[str, str, str]


class Sink(Protocol):
    """Those that take batches give a mark for each link, batch by batch. Each can be repeated."""

    def check(self, entities: Sequence[str], asserted: Sequence[str]) -> None:
        """Refuses, changing nothing, if it could not link these, or assert these relations."""

    def missing(self, batches: Iterable[Links]) -> Iterator[list[bool]]:
        """Marks the links that are no facts by now, and whose ends it can find."""

    def write(self, batches: Iterable[Links]) -> Iterator[list[bool]]:
        """Stores those, unless another run has, and marks the links that belong to their run."""

    def retract(self, batches: Iterable[Links]) -> Iterator[list[bool]]:
        """Removes the links that still belong to their run, and marks them."""

    def undo(self, run: str) -> int:
        """Removes all that a run wrote, and returns the number of links."""

    def forget(self, link: Triple) -> bool:
        """Removes our copies of a link, whoever wrote them, and says whether there were any."""


class Store(Sink, Protocol):
    def assert_fact(self, link: Triple) -> bool:
        """Adds a link as a plain fact, and says whether it was not one already."""
