"""SPARQL's scoping, settled by giving each binding of a variable the right name.

Parts that are joined share one name for a variable that they always bind. A binding that may be
missing gets a name of its own, which is reconciled with the others where their scopes meet.
"""

from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from kgplugin.algebra.expressions import (
    NOTHING,
    RESERVED,
    Call,
    Exists,
    Expression,
    Names,
    Variable,
)
from kgplugin.algebra.patterns import Bind, Filter, Goal, Namer, Optional, Union, names_of


class Binding(NamedTuple):
    name: str
    certain: bool


Scope: TypeAlias = dict[str, Binding]


@dataclass
class Group:
    namer: Namer
    shared: dict[str, str] = field(default_factory=dict)  # among the groups that are joined
    given: Scope = field(default_factory=dict)  # by an enclosing EXISTS, to every depth
    goals: list[Goal] = field(default_factory=list)
    filters: list[int] = field(default_factory=list)  # token positions: they see the whole group

    def __post_init__(self) -> None:
        self.scope = dict(self.given)

    def nested(self) -> "Group":
        return Group(self.namer, self.shared, self.given)

    def dependent(self, sees_all: bool = False) -> "Group":
        """For a pattern that is matched against each of this group's rows."""
        certain = {variable: b.name for variable, b in self.scope.items() if b.certain}
        return Group(self.namer, certain, dict(self.scope) if sees_all else self.given)

    def name(self, variable: str) -> str:
        if variable not in self.shared:
            self.shared[variable] = self.namer.fresh(variable)
        return self.shared[variable]

    def binding(self, variable: str, certain: bool) -> str:
        """The name under which a new goal is to bind a variable."""
        name = self.name(variable) if certain else self.namer.fresh(variable)
        self.merge(variable, Binding(name, certain))
        return name

    def value(self, variable: str) -> Expression:
        return Variable(self.scope[variable].name) if variable in self.scope else NOTHING

    def merge(self, variable: str, new: Binding) -> None:
        old = self.scope.setdefault(variable, new)
        if old.name == new.name:
            return
        if old.certain or new.certain:
            certain, other = (old, new) if old.certain else (new, old)
            self.goals.append(Bind(certain.name, Variable(other.name), lenient=True))
            self.scope[variable] = certain
        else:
            self.goals.append(Filter(Call("agree", (Variable(old.name), Variable(new.name)))))
            self._coalesce(variable, new.name)

    def _coalesce(self, variable: str, other: str) -> None:
        name = self.namer.fresh(variable)
        self.goals.append(Bind(name, Call("coalesce", (self.value(variable), Variable(other)))))
        self.scope[variable] = Binding(name, False)

    def join(self, other: "Group") -> None:
        self.goals += other.goals
        for variable, binding in other.scope.items():
            self.merge(variable, binding)

    def unite(self, branches: list["Group"]) -> None:
        for variable in dict.fromkeys(v for branch in branches for v in branch.scope):
            bindings = {branch.scope.get(variable) for branch in branches}
            if len(bindings) == 1 and (common := bindings.pop()):
                self.merge(variable, common)
                continue
            name = self.binding(variable, certain=False)
            for branch in branches:
                branch.goals.append(Bind(name, branch.value(variable)))
        self.goals.append(Union(tuple(tuple(branch.goals) for branch in branches)))

    def meet(self, left: "Group") -> None:
        """Makes a dependent group agree with the rows that it is matched against."""
        for variable, binding in left.scope.items():
            self.merge(variable, binding)

    def inputs(self, inner: "Group") -> Names:
        return names_of(inner.goals) & {*RESERVED, *(b.name for b in self.scope.values())}

    def add_optional(self, inner: "Group") -> None:
        """`inner` has met this group."""
        self.goals.append(Optional(tuple(inner.goals), self.inputs(inner)))
        for variable, new in inner.scope.items():
            old = self.scope.setdefault(variable, Binding(new.name, False))
            if old.name != new.name:
                self._coalesce(variable, new.name)

    def subtract(self, inner: "Group") -> None:
        """MINUS removes a row only for one that agrees with it in some bound variable."""
        pairs = [(b, inner.scope[v]) for v, b in self.scope.items() if v in inner.scope]
        if not any(ours.certain and theirs.certain for ours, theirs in pairs):
            same = (Call("sameterm", (Variable(a.name), Variable(b.name))) for a, b in pairs)
            inner.goals.append(Filter(Call("or", tuple(same))))
        inner.meet(self)
        if pairs:
            self.goals.append(Filter(Call("not", (self.exists(inner),))))

    def exists(self, inner: "Group") -> Exists:
        return Exists(tuple(inner.goals), self.inputs(inner))
