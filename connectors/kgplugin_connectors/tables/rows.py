"""Turns the rows of any table, text or typed, into edges or into nodes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kgplugin_connectors import values
from kgplugin_connectors.records import (
    Batch,
    Column,
    Edges,
    Entities,
    Heeded,
    Literals,
    Split,
    Types,
    column,
)
from kgplugin_connectors.tables.header import Roles, id_space

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+(?:[eE][+-]?[0-9]{1,2})?)?")
_DECLARED = re.compile(
    r"(.+):(string|int|long|short|byte|float|double|boolean|date|datetime)", re.I
)


@dataclass(frozen=True)
class RowReader:
    header: Sequence[str]  # empty if there is none
    roles: Roles
    relation: str | None = None  # of every row, where no column holds it
    split: Split = "train"

    def batches(self, block: Sequence[Column]) -> Iterator[Batch]:
        """The columns that hold ids are text, and have no gaps."""
        roles, ids = self.roles, [self._ids(block, position) for position in self.roles.ids]
        others = {
            name: cells
            for position, (name, cells) in enumerate(zip(self.header, block, strict=False))
            if name and position not in (*roles.ids, roles.name, roles.type)
        }
        if len(ids) == 1:
            yield from self._nodes(ids[0], block, others)
            return
        if len(ids) == 2:
            ids.insert(1, pa.repeat(self.relation, len(ids[0])))
            yield Heeded("relation")
        rows = zip(*(_typed(name, cells) for name, cells in others.items()), strict=True)
        names = list(map(_name_of, others))
        spelt = [
            values.spell_properties(
                {n: v for n, v in zip(names, row, strict=True) if v is not None}
            )
            for row in rows
        ]
        head, relation, tail = (cells.dictionary_encode() for cells in ids)
        yield Edges(head, relation, tail, column(spelt) if others else None, self.split)

    def _ids(self, block: Sequence[Column], position: int) -> Column:
        space = id_space(self.header[position]) if self.header else None
        return (
            pc.binary_join_element_wise(space, block[position], ":") if space else block[position]
        )

    def _nodes(
        self, ids: Column, block: Sequence[Column], others: dict[str, Column]
    ) -> Iterator[Batch]:
        yield Entities(ids)
        if self.roles.type is not None:
            lists = pc.split_pattern(block[self.roles.type].cast(pa.string()), ";")
            types = pc.utf8_trim_whitespace(lists.flatten())
            given = pc.not_equal(types, "")
            yield Types(ids.take(pc.list_parent_indices(lists)).filter(given), types.filter(given))
        if self.roles.name is not None:
            others = others | {"name:string": block[self.roles.name].cast(pa.string())}
        if literals := [
            (id_, _name_of(name), *values.spell(value), "")
            for name, cells in others.items()
            for id_, value in zip(ids.to_pylist(), _typed(name, cells), strict=True)
            if value is not None
        ]:
            yield Literals(*map(column, zip(*literals, strict=True)))


def _name_of(heading: str) -> str:
    """Neo4j's import files write a type after a name."""
    return declared[1] if (declared := _DECLARED.fullmatch(heading)) else heading


def _typed(heading: str, cells: Column) -> list[Any]:
    """A plain numeral is a number, so that a query can compare it. 007 and 1,5 stay text."""

    def value(cell: Any) -> Any:
        if cell == "" or cell != cell:  # NaN is a gap too
            return None
        if heading.lower().endswith(":string"):
            return cell
        if isinstance(cell, str) and (number := _NUMBER.fullmatch(cell)):
            cell = float(cell) if number[2] else int(cell)
        # A gap turns a column of integers into floats, in a data frame and in what it saves.
        return (
            int(cell)
            if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53
            else cell
        )

    return list(map(value, cells.to_pylist()))
