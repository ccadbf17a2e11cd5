"""The verbs that can change a store."""

import os
from collections.abc import Sequence
from typing import Any

from kgplugin import options, writing
from kgplugin.options import check
from kgplugin.results import Report, Rows
from kgplugin.tasks import runs
from kgplugin.workspace.base import Base, Place, Several, present, verb


class WritingVerbs(Base):
    @verb
    def write(
        self,
        *,
        relation: Several = None,
        type: Several = None,
        min_score: float | None = None,
        top: int | None = None,
        dry_run: bool = False,
        materialize: bool = False,
        to: Place | None = None,
        model: str | None = None,
        links: Sequence[Sequence[str]] | None = None,
    ) -> Report | Rows:
        """Writes, or only lists, each head's `top` (10) links that reach `min_score` (0.5).

        Given `links` of head, relation and tail, it takes those instead, whatever their scores.
        """
        given = present(relation=relation, min_score=min_score, top=top, to=to and os.fspath(to))
        given |= present(type=type, dry_run=dry_run, materialize=materialize)
        check(options.WriteOptions, given)
        home, opened = self._home, self._home.open_graph()
        chosen = home.open_model(opened, model)
        if links is not None:
            return writing.write_chosen(home, opened, chosen, given, links)
        return writing.Writer(home, opened, chosen, given, None, self._on_progress).write_best()

    @verb
    def align(
        self,
        left: Any,
        right: Any,
        *,
        pairs: Any = None,
        top: int | None = None,
        min_score: float | None = None,
        relation: str | None = None,
        seed: int = 0,
        write: bool = False,
        dry_run: bool = False,
        materialize: bool = False,
        to: Place | None = None,
    ) -> Rows | Report:
        """Matches two sides' entities one to one, from some known `pairs`; or lists the `top`.

        Each side is a source, or else `type:NAME` in the synced graph.
        """
        from kgplugin.aligning import align_sides

        given = present(top=top, min_score=min_score, relation=relation, seed=seed, write=write)
        given |= present(dry_run=dry_run, materialize=materialize, to=to and os.fspath(to))
        wanted = check(options.AlignOptions, given)
        return align_sides(self._home, left, right, pairs, wanted, self._on_progress)

    @verb
    def runs(self) -> Rows:
        """What `write` has written from this workspace, the latest first."""
        return Rows(runs.list_runs(self._home.journal), runs.COLUMNS)

    @verb
    def undo(self, run: str) -> Report:
        """Removes exactly what a run wrote, and restores what it replaced."""
        journal, catalog = self._home.journal, self._home.catalog
        runs.find_run(journal, run)
        with catalog.lock("write"):
            rejected = {
                (head, relation, tail) for head, relation, tail in catalog.current().rejected
            }
            return Report(runs.undo(journal, runs.find_run(journal, run), rejected))

    @verb
    def accept(self, head: str, relation: str, tail: str) -> Report:
        """Asserts a link in the store as a plain fact, and removes our copies of it."""
        return writing.accept(self._home, (head, relation, tail))

    @verb
    def reject(
        self,
        head: str | None = None,
        relation: str | None = None,
        tail: str | None = None,
        *,
        clear: bool = False,
    ) -> Report | Rows:
        """Removes our copies of a link, and keeps every model from proposing it, until `clear`.

        Without a link, it lists or clears them all.
        """
        link, columns = (head, relation, tail), ["head", "relation", "tail"]
        if clear or link != (None,) * 3:
            return (writing.clear if clear else writing.reject)(self._home, link)
        rejected = self._home.catalog.current().rejected
        return Rows([dict(zip(columns, ids, strict=True)) for ids in rejected], columns)
