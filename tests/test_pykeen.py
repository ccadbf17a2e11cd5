"""Scores, losses, regularisers and metrics against PyKEEN's, on the same inputs."""

import os
import tempfile

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

from formulas import ntn_parts
from helpers import spelled, triples_of
from kgplugin import UsageError
from kgplugin.evaluation.classification import classification_metrics
from kgplugin.evaluation.metrics import rank_metrics
from kgplugin.models.embedding import Embedding
from kgplugin.models.networks.kinds import NETWORKS
from kgplugin.models.scorers import SCORERS
from kgplugin.training import regularisers
from kgplugin.training.losses import LOSSES, Scores

os.environ.setdefault("PYSTOW_HOME", tempfile.mkdtemp())  # PyKEEN makes folders on import

from pykeen import datasets, losses, regularizers, triples
from pykeen.metrics import classification, ranking
from pykeen.nn import combination, modules

DIM = 8
SAME_AS_THEIRS = {
    "transr": {"radius": 1},
    "transd": {"radius": 1},
    "toruse": {"sharpness": 1},
    "boxe": {"sharpness": 1},
}


def halves(rows):
    return rows.chunk(2, dim=-1)


def numbers(rows):
    return torch.view_as_complex(rows.unflatten(-1, (-1, 2)))


def matrices(rows, height=DIM):
    return rows.unflatten(-1, (height, -1))


def loaded(module, state):
    assert not module.load_state_dict(state, strict=False).unexpected_keys
    return module.eval()


def renamed(weights, **names):
    """Those under each of our prefixes, under PyKEEN's."""
    pairs = [(f"{ours}.", f"{theirs.replace('__', '.')}.") for theirs, ours in names.items()]
    return {
        new + name.removeprefix(old): w
        for old, new in pairs
        for name, w in weights.items()
        if name.startswith(old)
    }


def their_scores(kind, s, w, h, r, t):
    m, p = modules, getattr(s, "norm", 2)
    match kind:
        case "distmult" | "hole" | "distma" | "transf":
            return m.interaction_resolver.make(kind)(h, r, t)
        case "complex" | "rotate":
            return m.interaction_resolver.make(kind)(*map(numbers, (h, r, t)))
        case "transe" | "toruse" | "um":
            return m.interaction_resolver.make(kind, p=p)(h, r, t)
        case "cp":
            return m.CPInteraction()(halves(h)[0][:, None], r[:, None], halves(t)[1][:, None])
        case "simple":
            return m.SimplEInteraction()(halves(h), halves(r), halves(t)[::-1])
        case "quate":
            h, r, t = (
                torch.cat([matrices(half, DIM // 4) for half in halves(v)], -1) for v in (h, r, t)
            )
            return -m.QuatEInteraction()(h, normalize(r, dim=-1), t)
        case "autosf":
            terms = [*((i, i, i, 1) for i in range(4)), (1, 2, 3, -1), (3, 1, 1, -1)]
            return m.AutoSFInteraction(terms)(*(v.chunk(4, dim=-1) for v in (h, r, t)))
        case "rescal":
            return m.RESCALInteraction()(h, matrices(r), t)
        case "multilineartucker":
            core = {"core_tensor": w["weight"].view(DIM // 2, DIM // 2, -1).mT}
            return loaded(m.MultiLinearTuckerInteraction(DIM // 2, s.relation_dim), core)(
                halves(h)[0], r, halves(t)[1]
            )
        case "tucker":
            state = renamed(w, head_batch_norm=0, head_relation_batch_norm=2)
            state["core_tensor"] = w["1.weight"].view(DIM, DIM, -1).mT
            return loaded(m.TuckERInteraction(DIM, s.relation_dim), state)(h, r, t)
        case "mure":
            return m.MuREInteraction(2, True)(
                (h[:, :-2], h[:, -2]), halves(r)[::-1], (t[:, :-2], t[:, -1])
            )
        case "transh":
            return m.TransHInteraction(p)(h, (normalize(halves(r)[0]), halves(r)[1]), t)
        case "transr":
            return m.TransRInteraction(p)(
                h, (r[:, : s.relation_dim], matrices(r[:, s.relation_dim :])), t
            )
        case "transd":
            return m.TransDInteraction(p)(*map(halves, (h, r, t)))
        case "se":
            return m.SEInteraction(p)(h, [matrices(half).mT for half in halves(r)], t)
        case "pairre":
            return m.PairREInteraction(p)(normalize(h), halves(r), normalize(t))
        case "triplere":
            return m.TripleREInteraction(p=p)(h, r.chunk(3, dim=-1), t)
        case "boxe":
            boxes = [part for half in halves(r) for part in half.split(DIM // 2, dim=-1)]
            return m.BoxEInteraction()(halves(h), boxes, halves(t))
        case "kg2e":
            return m.KG2EInteraction()(
                *((mean, (raw + 1).clamp(0.05, 5)) for mean, raw in map(halves, (h, r, t)))
            )
        case "proje":
            state = {"d_e": w["0"], "d_r": w["1"], "b_c": w["2"], "b_p": w["3"][0]}
            return loaded(m.ProjEInteraction(DIM), state)(h, r, t)
        case "crosse":
            return loaded(m.CrossEInteraction(DIM), {"bias": w["0"]})(h, halves(r), t)
        case "conve":
            state = renamed(w, hr2d__0=0, hr2d__2=1, hr2d__3=2, hr1d__0=3, hr1d__2=4)
            state["hr1d.0.weight"] = w["3.weight"].view(DIM, -1, s.filters).mT.flatten(1)
            sizes = {
                "embedding_dim": DIM,
                "embedding_height": DIM // s.columns,
                "embedding_width": s.columns,
                "output_channels": s.filters,
            }
            return loaded(m.ConvEInteraction(**sizes), state)(
                h[:, :-1].clone(), r, (t[:, :-1], t[:, -1])
            )
        case "ermlpe":
            state = renamed(w, mlp__1="0.0", mlp__3="0.1", mlp__5="1.0", mlp__7="1.1")
            return loaded(m.ERMLPEInteraction(DIM, hidden_dim=s.hidden), state)(h, r, t)
        case "transformer":
            state = renamed(w, transformer__layers=1, final=2) | {"position_embeddings": w["0.0"]}
            return loaded(
                m.TransformerInteraction(DIM, s.depth, 4, dim_feedforward=s.hidden), state
            )(h, r, t)
        case "ermlp":
            state = renamed(w, hidden=0, hidden_to_score=2) | {
                "hidden.weight": torch.cat([w["0.weight"], w["1.weight"]], 1)
            }
            return loaded(m.ERMLPInteraction(DIM, s.hidden), state)(h, r, t)
        case "convkb":
            filters = torch.cat([w[f"0.{n}"] for n in range(3)], dim=1)[:, None, None]
            state = renamed(w, linear=1) | {"conv.weight": filters, "conv.bias": w["0.3"][:, 0]}
            return loaded(m.ConvKBInteraction(0, DIM, s.filters), state)(h, r, t)
        case "ntn":
            return m.NTNInteraction()(
                h, [*map(torch.stack, zip(*(ntn_parts(row, s) for row in r), strict=True))], t
            )


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        *((kind, SAME_AS_THEIRS.get(kind, {})) for kind in SCORERS if kind != "fixed"),
        *((kind, {"norm": 1}) for kind in ("transe", "um", "transh", "se", "pairre", "triplere")),
    ],
    ids=str,
)
def test_the_same_weights_give_the_same_scores(kind, settings):
    scorer, generator = SCORERS[kind](DIM, **settings), torch.Generator().manual_seed(0)
    weights = {
        name: torch.rand(w.shape, generator=generator) - 0.5 + ("var" in name)
        for name, w in scorer.weights().items()
    }
    entities, relations = (
        torch.randn(6, n, generator=generator) / 2
        for n in (DIM + scorer.biases, scorer.relation_width())
    )
    scorer.using(weights).constrain(relations)
    heads, directed = np.array([0, 1, 2, 2]), np.array([5, 0, 5, 3])
    ours = Embedding(scorer, entities.numpy(), relations.numpy(), None, None).scores(
        heads, directed
    )
    rows = entities[heads.repeat(6)], relations[directed.repeat(6)], entities.repeat(4, 1)
    with torch.no_grad():
        assert ours.ravel() == pytest.approx(
            their_scores(kind, scorer, weights, *rows).numpy(), abs=1e-3, rel=1e-4
        )


@pytest.mark.parametrize("kind", ["distmultliteral", "distmultliteralgated", "complexliteral"])
def test_the_literal_encoders_equal_theirs(kind):
    inputs = (
        NETWORKS[kind](kind=kind, dim=DIM, properties={"a": [0, 1], "b": [0, 1]})
        .build(5, 1)
        .inputs.eval()
    )
    rows, values, w = inputs.rows, torch.randn(5, 2), inputs.state_dict()
    ours = inputs((np.arange(5), values.numpy()), np.arange(5))
    if kind == "distmultliteral":
        theirs = loaded(
            combination.ConcatProjectionCombination([DIM, 2]), renamed(w, projection__0="mixes.0")
        )([rows, values])
    elif kind == "distmultliteralgated":
        state = renamed(w, combination__projection__0="mixes.0", gate__projection__0="mixes.1")
        theirs = loaded(combination.GatedCombination(DIM, 2), state)([rows, values])
    else:
        part = combination.ComplexSeparatedCombination(
            "concatprojection", {"input_dims": [DIM // 2, 2], "activation": "tanh"}
        )
        state = renamed(
            w, real_combination__projection__0="mixes.0", imag_combination__projection__0="mixes.1"
        )
        ours, theirs = numbers(ours), loaded(part, state)([numbers(rows), values])
    torch.testing.assert_close(ours, theirs)


SMOOTHED = [
    "crossentropy",
    "infonce",
    "bcewithlogits",
    "mse",
    "pointwisehinge",
    "softplus",
    "focal",
    "adversarialbcewithlogits",
]


@pytest.mark.parametrize("regime", ["slcwa", "filtered", "lcwa"])
@pytest.mark.parametrize(
    ("loss", "ours", "theirs"),
    [
        *((loss, {}, {}) for loss in LOSSES),
        *((loss, {"smoothing": 0.2}, {}) for loss in SMOOTHED),
        ("nssa", {"margin": 2, "temperature": 2}, {"margin": 2, "adversarial_temperature": 0.5}),
        ("focal", {"focus": 1.5, "balance": 0.3}, {"gamma": 1.5, "alpha": 0.3}),
        (
            "doublemargin",
            {"margin": 2, "negative_margin": 0.5, "balance": 0.2},
            {"positive_margin": 2, "negative_margin": 0.5, "positive_negative_balance": 0.2},
        ),
    ],
    ids=str,
)
def test_a_loss_equals_theirs(loss, ours, theirs, regime):
    scores = torch.randn(5, 7, generator=torch.Generator().manual_seed(1))
    labels = (torch.arange(35).view(5, 7) % (3 if regime == "lcwa" else 7) == 0).float()
    usable = (1 - labels) * (torch.arange(35).view(5, 7) % 5 != 1 if regime == "filtered" else 1)
    mine = LOSSES[loss](
        Scores(scores[labels > 0], labels.nonzero()[:, 0], scores, usable, torch.zeros(7), 7),
        **ours,
    )
    peer, given = (
        losses.loss_resolver.make(loss, theirs),
        {"label_smoothing": ours.get("smoothing"), "num_entities": 7},
    )
    # The deliberate differences, which the docs list.
    differs = loss == "doublemargin" and regime != "slcwa"
    differs |= bool(ours.get("smoothing")) and (loss, regime) in [
        ("crossentropy", "filtered"),
        ("infonce", "filtered"),
    ]
    if loss.startswith("adversarial") and ours.get("smoothing") and regime != "lcwa":
        with pytest.raises(losses.UnsupportedLabelSmoothingError):
            peer.process_slcwa_scores(scores[:, :1], scores[:, 1:], **given)
        return
    if regime == "lcwa":
        other = peer.process_lcwa_scores(scores, labels, **given)
    else:
        kept = usable[:, 1:] > 0 if regime == "filtered" else None
        other = peer.process_slcwa_scores(
            scores[:, :1],
            scores[:, 1:].clone() if kept is None else scores[:, 1:][kept],
            batch_filter=kept,
            **given,
        )
    assert mine.isfinite()
    assert (float(mine) == pytest.approx(float(other), rel=1e-5)) != differs


@pytest.mark.parametrize("normalise", [False, True])
@pytest.mark.parametrize("power", [1, 2, 3.5])
def test_the_regularisers_equal_theirs(power, normalise):
    rows = torch.randn(9, 6, generator=torch.Generator().manual_seed(0))
    for ours, theirs in (
        (regularisers.lp, regularizers.LpRegularizer),
        (regularisers.power_sum, regularizers.PowerSumRegularizer),
    ):
        torch.testing.assert_close(
            ours(rows, power, normalise).mean(), theirs(p=power, normalize=normalise)(rows)
        )
    torch.testing.assert_close(
        regularisers.transh(rows / 2, False).sum(), regularizers.NormLimitRegularizer()(rows / 2)
    )
    (orthogonal := regularizers.OrthogonalityRegularizer()).update(*halves(rows))
    torch.testing.assert_close(regularisers.transh(rows, True).sum(), orthogonal.term[0])


@pytest.mark.parametrize("is_macro", [False, True])
def test_the_rank_metrics_equal_theirs(is_macro):
    rng = np.random.default_rng(0)
    candidates = rng.integers(2, 300, 200)
    ranks, weights = rng.integers(2, 2 * candidates // 3 + 3) / 2, rng.integers(1, 5, 200) ** -0.5
    ours = rank_metrics(ranks, candidates, weights if is_macro else np.ones(200), [3])
    for name, value in ours.items():
        if is_macro and name in ("variance", "standard_deviation", "median_absolute_deviation"):
            continue  # PyKEEN drops the weights, or the scale
        key, arguments = (name.replace("_3", "_k"), {"k": 3}) if "hits" in name else (name, {})
        peer = ranking.rank_based_metric_resolver.make(key, arguments)
        assert value == pytest.approx(
            peer(ranks, candidates, weights if is_macro else None), rel=1e-5
        ), name
    covered = {ranking.rank_based_metric_resolver.lookup(name.replace("_3", "_k")) for name in ours}
    assert covered == set(ranking.rank_based_metric_resolver)


def test_the_classification_metrics_that_share_a_definition_equal_theirs():
    rng = np.random.default_rng(0)
    true = rng.random(500) < 0.2
    scores = (rng.normal(size=500) + true).astype(np.float32)
    ours = classification_metrics(scores, true)
    theirs = {
        "roc_auc": classification.AreaUnderTheReceiverOperatingCharacteristicCurve,
        "average_precision": classification.AveragePrecisionScore,
        "balanced_accuracy": classification.BalancedAccuracyScore,
        "recall": classification.TruePositiveRate,
        "true_negative_rate": classification.TrueNegativeRate,
        "informedness": classification.Informedness,
    }
    assert {name: ours[name] for name in theirs} == pytest.approx(
        {name: peer()(true.astype(int), scores) for name, peer in theirs.items()}
    )
    said = scores >= np.sort(scores)[-true.sum()]
    assert ours["accuracy"] == pytest.approx((said == true).mean())
    assert ours["false_positive_rate"] == pytest.approx(said[~true].mean())
    assert ours["f1"] == pytest.approx((said & true).sum() / true.sum())
    assert ours["matthews_correlation"] == pytest.approx(np.corrcoef(said, true)[0, 1])


def test_sync_takes_their_datasets_and_factories(ws):
    nations = datasets.Nations(create_inverse_triples=True)
    assert ws.sync(nations)["triples"] == 1592
    assert triples_of(ws.graph) == set(map(tuple, nations.training.triples.tolist()))
    assert set(spelled(ws.graph, "test")) == set(map(tuple, nations.testing.triples.tolist()))
    assert len(spelled(ws.graph, "valid")) == 199
    ws.sync(triples.CoreTriplesFactory.create(torch.tensor([[0, 0, 11], [11, 1, 2]])))
    assert triples_of(ws.graph) == {("0", "0", "11"), ("11", "1", "2")}
    ws.sync(datasets.nations.NationsLiteral())
    assert {row[0] for row in spelled(ws.graph, "literals")} == {"area", "population"}
    with pytest.raises(UsageError, match="triples factories"):
        ws.sync(losses.MSELoss())


def test_the_fixed_kind_ranks_as_theirs_does(ws):
    from pykeen.evaluation import MacroRankBasedEvaluator, RankBasedEvaluator
    from pykeen.models import FixedModel

    ws.sync(nations := datasets.Nations())
    ws.train("fixed", epochs=1)
    known = [nations.training.mapped_triples, nations.validation.mapped_triples]
    for average, evaluator in (("micro", RankBasedEvaluator), ("macro", MacroRankBasedEvaluator)):
        theirs = evaluator().evaluate(
            FixedModel(triples_factory=nations.training),
            nations.testing.mapped_triples,
            256,
            additional_filter_triples=known,
            use_tqdm=False,
        )
        rows = {row["metric"]: row for row in ws.evaluate(metrics=True, average=average)["metrics"]}
        for name in (
            "inverse_harmonic_mean_rank",
            "adjusted_arithmetic_mean_rank_index",
            "z_geometric_mean_rank",
        ):
            for side in ("both", "head", "tail"):
                assert rows[name][side] == pytest.approx(
                    theirs.get_metric(f"{side}.realistic.{name}"), rel=1e-3
                )
