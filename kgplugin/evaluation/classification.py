"""Link prediction as classification, through scikit-learn."""

import numpy as np

from kgplugin.arrays import Bools, Floats, Ints, distinct
from kgplugin.evaluation.report import Exam
from kgplugin.graph.adjacency import both_directions
from kgplugin.models.predictor import can_score
from kgplugin.models.probability import LinkModel
from kgplugin_connectors.errors import UsageError

_MOST_SCORES = 5_000_000


def labelled_scores(exam: Exam, model: LinkModel) -> tuple[Floats, Bools]:
    """Every candidate of a seeded sample of the test questions, but for the other true links."""
    test, size = exam.test[can_score(model.predictor, exam.test)], len(exam.graph.entities)
    tested, (entities, directed, _) = exam.graph.index(test), both_directions(test).T
    keys = np.random.default_rng(0).permutation(distinct(tested.question_keys(entities, directed)))
    directed, entities = np.divmod(keys[: max(1, _MOST_SCORES // size)], size)
    scores, labels = [np.empty(0, np.float32)], [np.empty(0, bool)]
    for code in distinct(directed).tolist():
        asking: Ints = entities[directed == code]
        true, counted = np.zeros((len(asking), size), bool), np.ones((len(asking), size), bool)
        true[tested.answers(asking, code)], counted[exam.known.answers(asking, code)] = True, False
        scores.append(model.probabilities(asking, code)[counted | true])
        labels.append(true[counted | true])
    return np.concatenate(scores), np.concatenate(labels)


def classification_metrics(scores: Floats, true: Bools) -> dict[str, float | None]:
    """As many links count as predicted as are true: those with the highest scores."""
    try:
        from sklearn import metrics
    except ImportError as error:
        raise UsageError(
            "--classification needs scikit-learn. Run `pip install 'kgplugin[metrics]'`."
        ) from error
    if true.all() or not true.any():
        raise UsageError(
            "--classification needs both true and false links that the model can score, and this "
            "test split lacks one kind. Leave it out."
        )
    said = np.zeros(len(true), bool)
    said[np.argsort(-scores, kind="stable")[: true.sum()]] = True
    tn, fp, fn, tp = metrics.confusion_matrix(true, said).ravel().tolist()

    def ratio(one: float, other: float) -> float | None:
        return one / other if other else None

    recall, fall_out = tp / (tp + fn), fp / (fp + tn)
    # The other measures need only the four counts, as weights.
    four = {"y_true": [0, 0, 1, 1], "y_pred": [0, 1, 0, 1], "sample_weight": [tn, fp, fn, tp]}
    precision = float(metrics.precision_score(**four))
    return {
        "scores": len(true),
        "roc_auc": float(metrics.roc_auc_score(true, scores)),
        "average_precision": float(metrics.average_precision_score(true, scores)),
        "accuracy": float(metrics.accuracy_score(**four)),
        "balanced_accuracy": float(metrics.balanced_accuracy_score(**four)),
        "f1": float(metrics.f1_score(**four)),
        "matthews_correlation": float(metrics.matthews_corrcoef(**four)),
        "threat_score": float(metrics.jaccard_score(**four)),
        "precision": precision,
        "recall": recall,
        "true_negative_rate": 1 - fall_out,
        "false_positive_rate": fall_out,
        "false_negative_rate": 1 - recall,
        "negative_predictive_value": ratio(tn, tn + fn),
        "false_discovery_rate": 1 - precision,
        "false_omission_rate": ratio(fn, tn + fn),
        "positive_likelihood_ratio": ratio(recall, fall_out),
        "negative_likelihood_ratio": ratio(1 - recall, 1 - fall_out),
        "diagnostic_odds_ratio": ratio(tp * tn, fp * fn),
        "prevalence_threshold": ratio(fall_out**0.5, fall_out**0.5 + recall**0.5),
        "fowlkes_mallows_index": (precision * recall) ** 0.5,
        "informedness": recall - fall_out,
    }
