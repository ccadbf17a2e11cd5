"""How widely a search looks."""

from dataclasses import dataclass, replace

_LEAST_BEAM, _MOST_BEAM = 2, 1024
_SMALL_GRAPH = 256  # entities, up to which the search is exhaustive
_UNANCHORED_BEAM, _WORTH = 256, 1.2
ALL = 1 << 40


@dataclass(frozen=True)
class Reach:
    """At each step. Stored bindings are never dropped, and stored edges are followed from all."""

    beam: int  # guessed entities that the model is asked about
    sources: int  # stored ones likewise, if the result does not show them
    width: int  # answers taken for each question
    rows: int  # guessed rows that are kept
    floor: float = 0

    @classmethod
    def of(cls, entities: int, top: int, floor: float, beam: int | None = None) -> "Reach":
        usual = min(_MOST_BEAM, max(_LEAST_BEAM, _SMALL_GRAPH**3 // entities**2, top // 4))
        beam = beam or usual
        width = max(32, 2 * top, beam)
        return cls(beam, 2 * beam, width, max(4096, 16 * beam * width), floor)

    @classmethod
    def everything_above(cls, floor: float) -> "Reach":
        return cls(ALL, ALL, 32, ALL, floor)

    @property
    def complete(self) -> bool:
        return self.rows == ALL

    @property
    def worth(self) -> float:
        """The share of the best source's merit below which another is not asked about."""
        return min(1, _WORTH / self.beam**2)

    def wider(self) -> "Reach":
        return Reach(4 * self.beam, 4 * self.sources, 8 * self.width, 8 * self.rows, self.floor)

    def unanchored(self) -> "Reach":
        beam = max(self.beam, _UNANCHORED_BEAM)
        return replace(self, beam=beam, sources=ALL, rows=max(self.rows, 1024 * _UNANCHORED_BEAM))
