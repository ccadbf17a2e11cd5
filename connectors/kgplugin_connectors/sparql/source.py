"""Pulls an endpoint's facts: all of them, as its own count confirms, or none."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise

from kgplugin_connectors.errors import RefusedError, SourceError
from kgplugin_connectors.records import Batch, Heeded, Note, Origin, Reading, Skipped
from kgplugin_connectors.sparql import dataset
from kgplugin_connectors.sparql.client import Endpoint
from kgplugin_connectors.sparql.dataset import Pattern
from kgplugin_connectors.sparql.results import IncompleteError, Row
from kgplugin_connectors.sparql.triples import Triples

_ATTEMPTS = 3
_USUAL_PAGE, _SMALLEST_PAGE, _FILL = 10_000, 16, 0.85
_HASHES = 1 << 32
_HASH = "MD5(CONCAT(STR(?s), STR(?o)))"
_BLANK = "(isBlank(?s) || isBlank(?o))"
_COUNT = "(COUNT(*) AS ?n)"
_PAGED_BLANKS = "statements with blank nodes, which cannot be read in pages; sync a dump for those"


class _ChangedError(SourceError):
    """Counts and rows disagree, as they do if the store changes meanwhile."""


@dataclass(frozen=True)
class EndpointSource:
    url: str
    scope: str
    reading: Reading
    on_rows: Callable[[int], None]

    def read(self) -> Iterator[Batch]:
        reading = self.reading
        with Endpoint(self.url, reading.update_url, reading.timeout) as endpoint:
            if reading.query:
                pattern = dataset.chosen_by(endpoint, reading.query)
                yield Heeded("query")
            else:
                pattern, left_out = dataset.facts(endpoint, reading.graphs)
                yield from left_out
            yield from self._complete(endpoint, pattern)
        yield Heeded("update_url")
        yield Origin("sparql", self.url, {}, reading.update_url, reading.graphs)

    def _complete(self, endpoint: Endpoint, pattern: Pattern) -> list[Batch]:
        for _ in range(_ATTEMPTS):
            try:
                return _Pull(endpoint, pattern, self.scope, self.on_rows).everything()
            except _ChangedError as error:
                cause = str(error)
        raise SourceError(
            f"The endpoint {self.url} {cause}, so the pull is incomplete, and was not kept. "
            "Sync when the store is not being written to, or sync a dump of it."
        )


@dataclass
class _Pull:
    endpoint: Endpoint
    pattern: Pattern
    scope: str
    on_rows: Callable[[int], None]
    page: int = _USUAL_PAGE
    pages: int = field(default=0, init=False)

    def everything(self) -> list[Batch]:
        total = self._count()
        whole = self._fetch(total)
        if whole and whole.rows == total:
            return whole.batches
        if total != self._count():
            raise _ChangedError("keeps changing")
        self.page = whole.rows if whole and whole.rows else min(_USUAL_PAGE, total // 2 + 1)
        del whole
        batches = list(self._in_pages(total))
        if total != self._count():
            raise _ChangedError("keeps changing")
        note = f"{self.endpoint.url} gave no whole result, so it was read in {self.pages:,} pages."
        return [*batches, Note(note)]

    def _in_pages(self, total: int) -> Iterator[Batch]:
        """By predicate, then by a hash. Such pages cannot overlap, and need no order or OFFSET."""
        if blanks := self._count(f"FILTER{_BLANK}"):
            found = self._fetch(blanks, f"FILTER{_BLANK}") if blanks <= self.page else None
            is_whole = found and found.rows == blanks
            yield from found.batches if found and is_whole else [Skipped(_PAGED_BLANKS, blanks)]
        named = f"FILTER(!{_BLANK})" if blanks else ""
        for predicate, size in self._predicates(named, total - blanks).items():
            parts = int(size / (_FILL * self.page)) + 1 if size > self.page else 1
            bounds = [_HASHES * part // parts for part in range(parts + 1)]
            pages = [
                page
                for span in pairwise(bounds)
                for page in self._span(predicate, named, size, *span)
            ]
            if (rows := sum(page.rows for page in pages)) != size:
                raise _ChangedError(f"counts {size:,} statements of {predicate} but gives {rows:,}")
            yield from (batch for page in pages for batch in page.batches)

    def _predicates(self, more: str, total: int) -> dict[str, int]:
        """Their list may be capped too."""
        sizes: dict[str, int] = {}
        waiting = [(0, _HASHES)]
        while waiting:
            low, high = waiting.pop()
            within = _within("MD5(STR(?p))", low, high)
            rows = self.endpoint.select(
                self.pattern.query(f"?p {_COUNT}", more + within, "GROUP BY ?p")
            )
            sizes |= {row["p"]: int(row["n"]) for row in rows if "p" in row}
            if len(rows) >= max(2, self.page) and high - low > 1:
                waiting += [(low, (low + high) // 2), ((low + high) // 2, high)]
        if sum(sizes.values()) != total:
            raise _ChangedError(
                f"counts {total:,} statements, but {sum(sizes.values()):,} by predicate"
            )
        return sizes

    def _span(self, predicate: str, more: str, size: int, low: int, high: int) -> list[Triples]:
        """A page that is full or breaks off is read again in halves."""
        expected = size * (high - low) / _HASHES
        try:
            found = self._page(size, more + _within(_HASH, low, high), predicate)
            if found.rows < self.page or found.rows == size or high - low == 1:
                return [found]
        except SourceError as error:
            if expected < _SMALLEST_PAGE or not _asked_too_much(error):
                raise
        middle = (low + high) // 2
        return [
            page
            for span in ((low, middle), (middle, high))
            for page in self._span(predicate, more, size, *span)
        ]

    def _count(self, more: str = "") -> int:
        try:
            return dataset.counted(self.endpoint, self.pattern.query(_COUNT, more))
        except IncompleteError as error:
            raise SourceError(
                f"{error} Without a count no pull can be checked. Sync a dump."
            ) from None

    def _fetch(self, most: int, more: str = "") -> Triples | None:
        """None if a smaller question might do better."""
        try:
            return self._page(most, more, "")
        except SourceError as error:
            if not _asked_too_much(error):
                raise
            return None

    def _page(self, most: int, more: str, predicate: str) -> Triples:
        self.pages += 1
        query = self.pattern.query("?s ?o" if predicate else "?s ?p ?o", more, "", predicate)
        found = self.endpoint.stream(query, partial(self._taken, most, predicate))
        if found.rows > most:
            raise _ChangedError(f"gives more than the {most:,} statements that it counts")
        return found

    def _taken(self, most: int, predicate: str, parts: Iterator[list[Row]]) -> Triples:
        found = Triples(self.scope, predicate)
        for rows in parts:
            found.add(rows)
            self.on_rows(len(rows))
            if found.rows > most:
                break
        return found


def _asked_too_much(error: SourceError) -> bool:
    """Stores report a timeout as 500, and their gateways as 504."""
    return (
        error.status in (500, 504)
        if isinstance(error, RefusedError)
        else isinstance(error, IncompleteError)
    )


def _within(digest: str, low: int, high: int) -> str:
    tests = [f'{digest} >= "{low:08x}"'] * (low > 0) + [f'{digest} < "{high:08x}"'] * (
        high < _HASHES
    )
    return f" FILTER({' && '.join(tests)})" if tests else ""
