"""What one query may cost."""

from dataclasses import dataclass, field
from threading import Event
from time import monotonic

from kgplugin.algebra.reader import MOST_NESTING
from kgplugin_connectors.errors import QueryError

MOST_ROWS = 10_000_000
MOST_CHARACTERS = 500_000_000  # in one column of text
MOST_COMPUTED = 2_000_000  # distinct values
MOST_SCORES = 2_000_000_000  # questions to the model, times the graph's entities
FEWEST_ENTITIES = 4_000  # a question costs no less on a smaller graph
NARROW = (
    "Narrow it with a constant, VALUES, a type or a filter (for SERVICE, inside its braces), or "
    "use --top 0 for stored rows alone."
)


def check_rows(rows: int) -> None:
    if rows > MOST_ROWS:
        raise QueryError(
            f"The query joins {rows:,} rows, and the limit is {MOST_ROWS:,}. Narrow it with a "
            "constant or a type, join its patterns by a variable, ask for DISTINCT rows, or raise "
            "any --min-score."
        )


def check_characters(characters: int) -> None:
    if characters > MOST_CHARACTERS:
        raise QueryError(
            f"The query builds {characters:,} characters of text, and the limit is "
            f"{MOST_CHARACTERS:,}. Build less, or for fewer rows."
        )


def check_computed(values: int) -> None:
    if values > MOST_COMPUTED:
        raise QueryError(
            f"The query computes over {MOST_COMPUTED:,} different values, which is the limit. "
            "Filter its rows first."
        )


def check_container(items: int, depth: int) -> None:
    if items > MOST_ROWS or depth > MOST_NESTING:
        raise QueryError(
            f"A list or map may hold {MOST_ROWS:,} values, nested {MOST_NESTING} deep. Build a "
            "smaller one."
        )


def cost_of(questions: int, entities: int) -> int:
    return questions * max(entities, FEWEST_ENTITIES)


@dataclass(frozen=True)
class Limits:
    """Those that a caller can set."""

    seconds: float
    cost: int = MOST_SCORES
    rows: int = MOST_ROWS  # of the result
    stop: Event | None = None
    started: float = field(default_factory=monotonic)

    def check_time(self) -> None:
        if self.stop and self.stop.is_set():
            raise QueryError("The query was stopped by its caller.")
        if monotonic() - self.started > self.seconds:
            raise QueryError(
                f"The query was stopped after {self.seconds:g} s. Narrow it with a constant, a "
                "type or a filter, or raise --timeout."
            )

    def check_cost(self, cost: int) -> None:
        if cost > self.cost:
            raise QueryError(
                f"The query needs about {cost:,} links scored, and the limit is {self.cost:,}. "
                f"{NARROW}"
            )

    def check_result(self, rows: int) -> None:
        if rows > self.rows:
            raise QueryError(
                f"The result has {rows:,} rows, and the limit is {self.rows:,}. Narrow the query, "
                "or page through it with ORDER BY, LIMIT and an offset."
            )
