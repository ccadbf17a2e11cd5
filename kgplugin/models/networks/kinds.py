"""The kinds of network, each as the settings that it takes."""

from dataclasses import dataclass, field
from importlib import import_module
from typing import Annotated, Any, ClassVar, Literal

from kgplugin.algebra.trees import Abilities
from kgplugin.bounds import Within

Layers = Annotated[int, Within(ge=1, le=8)]
Tokens = Annotated[int, Within(ge=1, le=256)]

CHOSEN_BY_US = {"kind", "seed", "epochs", "dim", "negatives", "recipe", "scoring"}
CHOSEN_BY_US |= {"properties", "text_width", "tuned"}


def module(name: str) -> Any:
    """One beside this one. Those import torch, which takes seconds, so each waits until needed."""
    return import_module(f"{__package__}.{name}")


@dataclass(frozen=True, kw_only=True)
class NetworkSettings:
    kind: str
    seed: int = 0
    epochs: int | None = None  # None stops when validation no longer improves
    dim: int = 64
    negatives: int = 2048
    batch: Annotated[int, Within(ge=1, le=65_536)] = 1024
    rate: Annotated[float, Within(gt=0, le=1)] = 0.005  # of Adam
    decay: Annotated[float, Within(ge=0, le=1)] = 0.01
    dropout: Annotated[float, Within(ge=0, le=0.9)] = 0.1
    recipe: dict[str, Any] = field(default_factory=dict)

    family: ClassVar[str] = "graph network"
    needs_links: ClassVar[bool] = True  # to score an entity
    network: ClassVar[str]  # its module and class
    hides_targets: ClassVar[bool] = True  # or it would learn to look its answers up
    scores_new_entities: ClassVar[bool] = True
    pairwise: ClassVar[bool] = False  # each candidate costs a pass of its own

    def build(self, entities: int, relations: int) -> Any:
        place, name = self.network.split(".")
        return getattr(module(place), name)(self, entities, relations)


@dataclass(frozen=True, kw_only=True)
class EncodedSettings(NetworkSettings):
    scorer: str = "distmult"
    scoring: dict[str, Any] = field(default_factory=dict)
    network: ClassVar[str] = "encoded.Encoded"


@dataclass(frozen=True, kw_only=True)
class Convolving(EncodedSettings):
    layers: Layers = 2
    fanout: Annotated[int, Within(ge=0)] = 0  # 0 reads every neighbour


@dataclass(frozen=True, kw_only=True)
class CompGcnSettings(Convolving):
    """Convolutions that compose neighbours with relations (Vashishth et al., 2020)."""

    dim: int = 128
    layers: Layers = 1
    dropout: Annotated[float, Within(ge=0, le=0.9)] = 0.3
    scores_new_entities: ClassVar[bool] = False


@dataclass(frozen=True, kw_only=True)
class RgcnSettings(CompGcnSettings):
    """Convolutions with a matrix for each relation (Schlichtkrull et al., 2018)."""

    bases: Annotated[int, Within(ge=1, le=64)] = 4


@dataclass(frozen=True, kw_only=True)
class Tokenised(EncodedSettings):
    """An entity is the relations that it has (Galkin et al., 2022)."""

    relation_tokens: Tokens = 12
    aggregator: Literal["deepset", "mlp", "transformer"] = "deepset"


@dataclass(frozen=True, kw_only=True)
class NodePieceSettings(Tokenised):
    """An entity is its nearest anchors and its relations (Galkin et al., 2022)."""

    dim: int = 256
    scorer: str = "complex"
    anchors: Annotated[int, Within(ge=1)] = 1000
    selection: Literal["mixture", "degree", "pagerank", "random"] = "mixture"
    searcher: Literal["bfs", "ppr"] = "ppr"
    anchor_tokens: Tokens = 20
    hides_targets: ClassVar[bool] = False


@dataclass(frozen=True, kw_only=True)
class TokenisedConvolving(Tokenised, Convolving):
    """An entity is its relations, and then convolved (Galkin et al., 2022)."""


@dataclass(frozen=True, kw_only=True)
class LiteralSettings(EncodedSettings):
    """DistMult, after a layer that mixes in numbers and dates (Kristiadi et al., 2019)."""

    dim: int = 128
    dropout: Annotated[float, Within(ge=0, le=0.9)] = 0.2
    properties: dict[str, list[float]] = field(default_factory=dict)  # median and spread
    combination: ClassVar[str] = "linear"
    family: ClassVar[str] = "literals and text"
    hides_targets: ClassVar[bool] = False
    scores_new_entities: ClassVar[bool] = False


@dataclass(frozen=True, kw_only=True)
class GatedLiteralSettings(LiteralSettings):
    """DistMult, after a gate that lets numbers and dates in (Kristiadi et al., 2019)."""

    combination: ClassVar[str] = "gated"


@dataclass(frozen=True, kw_only=True)
class ComplexLiteralSettings(LiteralSettings):
    """ComplEx, after a layer for each part with numbers and dates (Kristiadi et al., 2019)."""

    scorer: str = "complex"
    combination: ClassVar[str] = "complex"


@dataclass(frozen=True, kw_only=True)
class TextSettings(EncodedSettings):
    """An entity is its name and description, read by a sentence encoder."""

    dim: int = 128
    scorer: str = "complex"
    rate: Annotated[float, Within(gt=0, le=1)] = 0.002
    encoder: str = ""
    fine_tune: Annotated[int, Within(ge=0, le=96)] = 0  # of the encoder's last layers
    hidden: Annotated[int, Within(ge=2, le=8192)] = 512
    text_width: int = 0  # of the encoder's vectors
    tuned: int = 0  # the weights in those layers
    family: ClassVar[str] = "literals and text"
    hides_targets: ClassVar[bool] = False
    needs_links: ClassVar[bool] = False


@dataclass(frozen=True, kw_only=True)
class NbfNetSettings(NetworkSettings):
    """Passes messages outward from the question (Zhu et al., 2021)."""

    dim: int = 32
    negatives: int = 1024
    batch: Annotated[int, Within(ge=1, le=65_536)] = 32
    decay: Annotated[float, Within(ge=0, le=1)] = 0.2
    layers: Layers = 4
    nodes: Annotated[int, Within(ge=2, le=65_536)] = 256
    network: ClassVar[str] = "nbfnet.NbfNet"


@dataclass(frozen=True, kw_only=True)
class CbgnnSettings(NetworkSettings):
    """Reads the cycles that a link would close (Yan et al., 2022)."""

    dim: int = 20
    negatives: int = 2
    batch: Annotated[int, Within(ge=1, le=65_536)] = 128
    dropout: Annotated[float, Within(ge=0, le=0.9)] = 0.2
    bases: Annotated[int, Within(ge=1, le=64)] = 20
    length: Annotated[int, Within(ge=3, le=16)] = 6
    roots: Literal["spectral", "random"] = "spectral"
    encoder: Literal["bilstm", "lstm", "bag"] = "bilstm"
    gnn: bool = True
    degrees: bool = True
    network: ClassVar[str] = "cbgnn.Cbgnn"
    pairwise: ClassVar[bool] = True


@dataclass(frozen=True, kw_only=True)
class QuerySettings(NetworkSettings):
    """A query is a point (Hamilton et al., 2018)."""

    dim: int = 192
    negatives: int = 256
    batch: Annotated[int, Within(ge=1, le=65_536)] = 2048
    table_rate: Annotated[float, Within(gt=0, le=10)] = 0.08  # of Adagrad
    sharpness: Annotated[float, Within(gt=0, le=1000)] = 8
    dropout: Annotated[float, Within(ge=0, le=0.9)] = 0
    network: ClassVar[str] = "query_embeddings.Gqe"
    family: ClassVar[str] = "query"
    hides_targets: ClassVar[bool] = False
    scores_new_entities: ClassVar[bool] = False

    @property
    def abilities(self) -> Abilities:
        return Abilities()


@dataclass(frozen=True, kw_only=True)
class Query2BoxSettings(QuerySettings):
    """A query is a box (Ren, Hu and Leskovec, 2020)."""

    network: ClassVar[str] = "query_embeddings.Query2Box"


@dataclass(frozen=True, kw_only=True)
class BetaESettings(QuerySettings):
    """A query is some beta distributions (Ren and Leskovec, 2020)."""

    dim: int = 128
    batch: Annotated[int, Within(ge=1, le=65_536)] = 1024
    rate: Annotated[float, Within(gt=0, le=1)] = 0.002
    hidden: Annotated[int, Within(ge=2, le=8192)] = 256
    network: ClassVar[str] = "query_embeddings.BetaE"

    @property
    def abilities(self) -> Abilities:
        return Abilities(negates=True)


@dataclass(frozen=True, kw_only=True)
class TransformerSettings(QuerySettings):
    """Fills in a query's masked entities (Liu et al., 2022)."""

    preset: Literal["small", "published"] = "small"
    dim: int = 384
    width: Annotated[int, Within(ge=2, le=8192)] = 128
    negatives: int = 512
    batch: Annotated[int, Within(ge=1, le=65_536)] = 512
    layers: Annotated[int, Within(ge=2, le=24)] = 6
    heads: Annotated[int, Within(ge=1, le=64)] = 4
    experts: Annotated[int, Within(ge=2, le=256)] = 4
    warm: Annotated[float, Within(ge=0)] = 10  # epochs of ComplEx; 0 also leaves out its shortcut
    relay: bool = False  # of the shortcut, through hidden nodes
    dense: Annotated[float, Within(ge=0)] = 0.1  # epochs of the first stage of pre-training
    small: Annotated[float, Within(ge=0)] = 0.5  # and of the second
    smoothing: Annotated[float, Within(ge=0, lt=1)] = 0.1
    rate: Annotated[float, Within(gt=0, le=1)] = 0.002
    table_rate: Annotated[float, Within(gt=0, le=10)] = 0.03
    sharpness: Annotated[float, Within(gt=0, le=1000)] = 3
    network: ClassVar[str] = "transformer.KgTransformer"

    @property
    def abilities(self) -> Abilities:
        return Abilities(depth=self.layers // 2, fills_in=True)


PUBLISHED_TRANSFORMER: dict[str, float] = {"dim": 1024, "width": 1024, "layers": 8, "heads": 8}
PUBLISHED_TRANSFORMER |= {"dropout": 0.1, "rate": 1e-4, "batch": 1024, "negatives": 16_384}
PUBLISHED_TRANSFORMER |= {"experts": 32, "warm": 0, "dense": 10, "small": 20}


NETWORKS: dict[str, type[NetworkSettings]] = {
    "nbfnet": NbfNetSettings,
    "cbgnn": CbgnnSettings,
    "nodepiece": NodePieceSettings,
    "inductivenodepiece": Tokenised,
    "inductivenodepiecegnn": TokenisedConvolving,
    "rgcn": RgcnSettings,
    "compgcn": CompGcnSettings,
    "distmultliteral": LiteralSettings,
    "distmultliteralgated": GatedLiteralSettings,
    "complexliteral": ComplexLiteralSettings,
    "text": TextSettings,
    "gqe": QuerySettings,
    "query2box": Query2BoxSettings,
    "betae": BetaESettings,
    "kgtransformer": TransformerSettings,
}
