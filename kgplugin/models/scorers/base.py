"""The scorer seam: a formula makes a query vector, which a comparison holds against entities.

Heads are predicted through inverse relations, so every question is (entity, relation, ?).
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from functools import cache
from importlib.metadata import entry_points
from typing import Annotated, Any, ClassVar, Self, TypeVar, get_origin, get_type_hints

from kgplugin.bounds import Within
from kgplugin.models.scorers.comparisons import BY_PRODUCTS, dot, manhattan
from kgplugin.models.scorers.vectors import Array, dropped, torch
from kgplugin_connectors.errors import UsageError, suggestion

Share = Annotated[float, Within(ge=0, le=0.9)]
Size = Annotated[int, Within(ge=1, le=4096)]
Scale = Annotated[float, Within(gt=0, le=1000)]

ENTRY_POINTS = "kgplugin.scorers"


class Scorer(ABC):
    """A formula, with what training must know of it. Its arguments are torch tensors.

    An annotated attribute of a subclass is a setting, which `--set` can change.
    """

    compare = staticmethod(dot)
    family: ClassVar[str] = "your own"
    dim_step: ClassVar[int] = 1  # --dim is a multiple of this
    biases: ClassVar[int] = 0  # numbers that an entity has after its --dim
    # Questions come as [blocks, n, dim], and each block's relation once, as [blocks, 1, width].
    by_relation: ClassVar[bool] = False
    is_complex: ClassVar[bool] = False
    in_numpy: ClassVar[bool] = False  # it takes arrays too, and so answers without torch
    predicts_relations: ClassVar[bool] = False
    bears_rounding: ClassVar[bool] = False  # of its own products to bfloat16, in training

    # Defaults of training.
    widest: ClassVar[int] = 512
    negatives: ClassVar[int] = 2048
    batch: ClassVar[int] = 1024  # links, at most
    initial_scale: ClassVar[float] = 0.1
    rate: ClassVar[float] = 0.1  # of Adagrad, for the tables
    layer_rate: ClassVar[float] = 0.003  # of Adam, for the layers
    n3: ClassVar[float] = 0.05  # the N3 regulariser's weight

    def __init__(self, dim: int, **settings: Any) -> None:
        self.dim, self.is_learning = dim, False
        vars(self).update(settings)
        self.net: Any = None
        if type(self).layers is not Scorer.layers:
            with torch.random.fork_rng([]):  # the caller may have set a seed
                torch.default_generator.manual_seed(0)
                self.net = self.layers().eval()

    def __init_subclass__(cls) -> None:
        if vars(cls).get("compare") in (*BY_PRODUCTS, manhattan):  # which take no `self`
            cls.compare = staticmethod(cls.compare)

    @abstractmethod
    def query(self, head: Array, relation: Array) -> Array:
        """The vectors to compare with tails. It works on the last axis, and broadcasts."""

    def key(self, tail: Array) -> Array:
        """An entity's row, made ready for comparing."""
        return tail

    def project(self, keys: Array, relation: Array) -> Array:
        """Keys as a relation sees them, for a formula that mixes the two."""
        return keys

    def layers(self) -> Any:
        """A torch module of weights that all links share. The formula has it as `self.net`."""
        raise NotImplementedError

    def relation_width(self) -> int:
        return self.dim

    def pair_width(self, keys: Array) -> int:
        """The numbers that `compare` holds for one query and one key."""
        return 1 if self.compare in BY_PRODUCTS else int(keys.shape[-1])

    def relation_query(self, head: Array, tail: Array) -> Array:
        """The vectors to compare with relations, for a scorer that `predicts_relations`."""
        raise NotImplementedError

    def start_entities(self, rows: Array) -> None:
        """Changes the small random rows that training starts from, in place."""
        return

    def start_relations(self, rows: Array) -> None:
        self.constrain(rows)

    def constrain(self, relations: Array) -> None:
        """Puts relation rows back, in place, where the formula wants them."""
        return

    def drop(self, values: Array, share: float) -> Array:
        """Dropout, for `query` and `key`."""
        return dropped(values, share) if self.is_learning and share else values

    @property
    def projects(self) -> bool:
        return type(self).project is not Scorer.project

    @contextmanager
    def learning(self) -> Iterator[None]:
        self.is_learning = True
        try:
            if self.net is not None:
                self.net.train()
            yield
        finally:
            self.is_learning = False
            if self.net is not None:
                self.net.eval()

    def weights(self) -> dict[str, Array]:
        """Of the layers, with their running statistics."""
        state = {} if self.net is None else self.net.state_dict(keep_vars=True)
        return {name: tensor for name, tensor in state.items() if tensor.is_floating_point()}

    def using(self, weights: Mapping[str, Array]) -> Self:
        """The layers share these tensors from now on."""
        for name, own in self.weights().items():
            given = weights[name]
            own.data = (given if torch.is_tensor(given) else torch.tensor(given)).view(own.shape)
        return self

    def hosted(self) -> Self:
        """A copy on the CPU."""
        copy = deepcopy(self)
        if copy.net is not None:
            copy.net.cpu().eval().zero_grad()
        return copy

    @classmethod
    def settings(cls) -> dict[str, Any]:
        """Their types, by name."""
        hints = get_type_hints(cls, include_extras=True)
        return {
            name: hint
            for name, hint in hints.items()
            if get_origin(hint) is not ClassVar and not hasattr(Scorer, name)
        }


SCORERS: dict[str, type[Scorer]] = {}
Registered = TypeVar("Registered", bound=type[Scorer])


def register(kind: str) -> Callable[[Registered], Registered]:
    """A decorator that makes a Scorer a kind of model."""
    if not (isinstance(kind, str) and re.fullmatch("[a-z][a-z0-9]{0,63}", kind)):
        raise UsageError('Name the kind in lower case without punctuation: @register("mine").')

    def add(cls: Registered) -> Registered:
        if not (isinstance(cls, type) and issubclass(cls, Scorer)) or cls.__abstractmethods__:
            raise UsageError(f"Derive {kind} from kgplugin.Scorer, and give it a `query` method.")
        if not _is_ours(cls):
            from kgplugin.models.catalogue import BUILT_IN

            if kind in BUILT_IN:
                raise UsageError(f"{kind!r} is a kind of kgplugin's own. Choose another name.")
        SCORERS[kind] = cls
        return cls

    return add


def _is_ours(cls: type[Scorer]) -> bool:
    return cls.__module__.startswith(f"{__package__}.")


def is_users(kind: str) -> bool:
    return not _is_ours(scorer_class(kind))


@cache
def installed() -> dict[str, Any]:
    """Other packages' entry points. None is imported until its kind is asked for."""
    return {point.name: point for point in entry_points(group=ENTRY_POINTS)}


def scorer_class(kind: str) -> type[Scorer]:
    if kind not in SCORERS and (point := installed().get(kind)):
        try:
            register(kind)(point.load())
        except Exception as error:
            raise UsageError(
                f"The scorer {kind!r} could not be loaded from {point.value}: {error}. Mend or "
                "reinstall its package."
            ) from error
    if kind not in SCORERS:
        own = "If it is your own, import its module first, or install it with an entry point."
        remedy = suggestion(kind, SCORERS, "`kgplugin models --kinds` lists them.")
        raise UsageError(f"There is no scorer {kind!r}. {remedy} {own}")
    return SCORERS[kind]
