"""The ways to meet one link pattern with stored and guessed edges, within a reach."""

from dataclasses import dataclass

import numpy as np

from kgplugin.algebra.expressions import Names
from kgplugin.algebra.patterns import Link
from kgplugin.arrays import Bools, Doubles, Floats, Ints, distinct, top_columns
from kgplugin.engine.relational.joiner import Joiner
from kgplugin.engine.search.guesser import Guesser
from kgplugin.engine.search.reach import ALL, Reach
from kgplugin.engine.table import Table

_MEETING = 2  # times the width: candidates where branches meet, which are cheap to score


@dataclass(frozen=True)
class Arrival:
    """A link whose end `side` is bound in `table`."""

    link: Link
    side: int
    table: Table

    @property
    def near(self) -> str:
        return self.link.ends[self.side]

    @property
    def far(self) -> str:
        return self.link.ends[1 - self.side]

    @property
    def sources(self) -> Ints:
        return self.table[self.near]

    @property
    def has_one_source(self) -> bool:
        return bool((self.sources == self.sources[0]).all())


@dataclass(frozen=True)
class Steps:
    joiner: Joiner
    guesser: Guesser
    reach: Reach
    shown: Names  # what the result has, so that each of its stored values matters

    def cut(self, table: Table) -> Table:
        """Keeps what is certain, and the best of the rest."""
        scores, most = table.scores, self.reach.rows + np.count_nonzero(table.scores == 1)
        floor = self.reach.floor
        if len(table) > most:
            self.guesser.truncated = True
            table = table.take(np.sort(top_columns(scores[None], int(most))[0]))
        return table.where(table.scores >= floor) if floor else table

    def _asked(self, arrival: Arrival) -> Ints:
        """The sources worth a question."""
        link, side, reach = arrival.link, arrival.side, self.reach
        best = Table({arrival.near: arrival.sources}, arrival.table.scores).best([arrival.near])
        best = best.where(self.guesser.askable(link, side, best[arrival.near]))
        if len(best) < 2 or reach.beam >= self.joiner.run.terms.entities:
            return best[arrival.near]
        sources, certain = best[arrival.near], best.scores == 1
        merits = best.scores * np.sqrt(self.guesser.promise(link, side, sources))
        worth = merits >= merits.max() * reach.worth
        stored = (certain, ALL) if arrival.near in self.shown else (certain & worth, reach.sources)
        chosen = [
            sources[rows][top_columns(merits[None, rows], most)[0]]
            for rows, most in (stored, (~certain & worth, reach.beam))
        ]
        self.guesser.truncated |= sum(map(len, chosen)) < len(best)
        return np.concatenate(chosen)

    def stored(self, arrival: Arrival) -> Table:
        """Follows stored edges: from guessed rows, the best first and until there are enough."""
        table = arrival.table
        sizes = self.joiner.run.pairs(arrival.link).sizes(arrival.side, arrival.sources)
        sizes *= table.scores < 1
        if sizes.sum() > self.reach.rows:
            order = np.argsort(-table.scores, kind="stable")
            table = table.take(order[sizes[order].cumsum() - sizes[order] < self.reach.rows])
            self.guesser.truncated = True
        return self.joiner.scan(arrival.link, table)

    def follow(self, arrival: Arrival, among: Bools | None) -> Table:
        """Binds the far end."""
        link, side, asked = arrival.link, arrival.side, self._asked(arrival)
        guesses = self.guesser.proposals(link, side, asked, among, self.reach)
        return Table.stack([self.stored(arrival), self._joined(arrival, guesses)])

    def _by_entity(self, table: Table, name: str) -> Doubles:
        """The best score of the rows where `name` is that entity, or else 0."""
        best, values = np.zeros(self.joiner.run.terms.entities), table[name]
        known = (values >= 0) & (values < len(best))
        np.maximum.at(best, values[known], table.scores[known])
        return best

    def _joined(self, arrival: Arrival, guesses: Table) -> Table:
        if len(guesses) > self.reach.rows:  # they are cut before the rows are built
            best = self._by_entity(arrival.table, arrival.near)
            totals = guesses.scores * best[guesses[arrival.near]]
            guesses = guesses.take(np.sort(top_columns(totals[None], self.reach.rows)[0]))
        return arrival.table.join(guesses)

    def bridge(self, link: Link, heads: Table, tails: Table) -> Table:
        """Joins two tables that each bind one end, asking from the one with fewer values."""
        if 1 in (len(heads), len(tails)):
            return self.check(link, heads.join(tails))
        pairs = self.joiner.run.pairs(link)
        ways = [Arrival(link, 0, heads), Arrival(link, 1, tails)]
        side = int(np.argmin([pairs.sizes(way.side, way.sources).sum() for way in ways]))
        stored = self.joiner.scan(link, ways[side].table).join(ways[1 - side].table)
        near, far = sorted(ways, key=lambda way: len(distinct(way.sources)))
        asked, among = self._asked(near), self.joiner.run.facts.marked(far.sources)
        if len(asked) == 1:
            targets = np.flatnonzero(among)
            guesses = self.guesser.scored(link, near.side, asked.repeat(len(targets)), targets)
        else:
            guesses = self.guesser.proposals(link, near.side, asked, among, self.reach)
        return Table.stack([stored, self._joined(near, guesses).join(far.table)])

    def check(self, link: Link, table: Table) -> Table:
        """Scores a link whose ends are both bound, such as the one that closes a cycle."""
        unstored = table.where(
            self.joiner.run.pairs(link).sizes(0, *map(table.__getitem__, link.ends)) == 0
        )
        ways = [Arrival(link, side, unstored) for side in (0, 1)]
        if not len(unstored):
            return self.joiner.scan(link, table)
        if way := next((way for way in ways if way.has_one_source), None):
            targets = distinct(unstored[way.far])
            guesses = self.guesser.scored(link, way.side, way.sources[: len(targets)], targets)
            guesses = Table({n: guesses[n] for n in (way.far, link.edge)}, guesses.scores)
        else:
            way = min(ways, key=lambda way: len(distinct(way.sources)))
            asking = unstored.where(np.isin(way.sources, self._asked(way))).best(link.ends)
            asking = asking.take(np.argsort(asking[way.near], kind="stable"))
            guesses = self.guesser.scored(link, way.side, asking[way.near], asking[way.far])
        return Table.stack([self.joiner.scan(link, table), unstored.join(guesses)])

    def candidates(self, arrivals: list[Arrival], others: list[Table], among: Bools | None) -> Ints:
        """For a variable where branches meet. Each link is scored for them afterwards."""
        name, entities = arrivals[0].far, self.joiner.run.terms.entities
        lone = [arrival for arrival in arrivals if arrival.has_one_source]
        merits = np.ones(entities, np.float32) if among is None else among.astype(np.float32)
        for arrival in lone:
            if not 0 <= (source := arrival.sources[:1])[0] < entities:
                return self.stored(arrival)[name]
            merits *= self.guesser.estimates(arrival.link, arrival.side, source)
        rest = [arrival for arrival in arrivals if arrival not in lone]
        others = others + [self.stored(a) if lone else self.follow(a, among) for a in rest]
        found = [self._likeliest(merits)] if lone else []
        for table in others:
            reached, values = self._by_entity(table, name).astype(np.float32), table[name]
            found += [self._likeliest(merits * reached), values[values >= entities]]
        return distinct(np.concatenate(found))

    def _likeliest(self, merits: Floats) -> Ints:
        possible = np.flatnonzero(merits > 0)
        most = int(np.count_nonzero(merits == 1)) + _MEETING * self.reach.width
        self.guesser.truncated |= len(possible) > most
        return possible[top_columns(merits.take(possible)[None], most).ravel()]
