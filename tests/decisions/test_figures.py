import numpy as np
import pytest
import torch
from scipy import stats
from sklearn import metrics

from hkr.decisions.estimates import ranking, share
from hkr.decisions.figures import figures
from hkr.reports.intervals import percent_within, share_text
from hkr.runs.certifying import FlaggedCertificate


def certificate(scores):
    scores = torch.tensor(scores, dtype=torch.float64).reshape(len(scores), -1)
    prediction = (scores[:, 0] > 0).long() if scores.shape[1] == 1 else scores.argmax(1)
    plain = np.zeros(len(scores), bool)
    return FlaggedCertificate(
        prediction, scores.amax(1), scores.abs().amax(1), "l2", plain, plain, scores=scores
    )


def test_two_classes_get_scikit_learns_figures_despite_ties():
    rng = np.random.default_rng(0)
    y = (rng.random(300) < 0.3).astype(int)
    scores = (y - 0.6 + rng.normal(size=300)).round(1)
    found, predicted = figures(y, certificate(scores)), scores > 0
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(y, scores))
    assert found["average_precision"] == pytest.approx(metrics.average_precision_score(y, scores))
    assert found["precision"] == pytest.approx(metrics.precision_score(y, predicted))
    assert found["recall"] == pytest.approx(metrics.recall_score(y, predicted))
    assert found["confusion_matrix"] == metrics.confusion_matrix(y, predicted).tolist()
    assert found["majority_rate"] == pytest.approx(1 - y.mean())
    assert all(low < found[name] < high for name, (low, high) in found["intervals"].items())
    renamed = figures(1 - y, certificate(-scores))
    assert renamed["positive_class"] == 0 and renamed["average_precision"] == found["average_precision"]


def test_more_classes_get_means_over_the_classes():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=200)
    scores = torch.tensor(np.eye(3)[y] + rng.normal(size=(200, 3))).softmax(1).numpy()
    found, predicted = figures(y, certificate(scores)), scores.argmax(1)
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(y, scores, multi_class="ovr"))
    assert found["average_precision"] == pytest.approx(metrics.average_precision_score(np.eye(3)[y], scores))
    assert found["precision"] == pytest.approx(metrics.precision_score(y, predicted, average="macro"))
    assert found["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(y, predicted))


def test_an_undefined_figure_is_left_out_and_so_is_an_unknown_label():
    found = figures(np.array([0, 0, -1]), certificate([-1.0, -2.0, 3.0]), positive=1)
    assert found["accuracy"] == 1 and not {"auc", "precision", "recall"} & set(found)


@pytest.mark.parametrize("right", [0, 3, 156, 200])
def test_a_share_of_independent_samples_has_wilsons_interval(right):
    expected = stats.binomtest(right, 200).proportion_ci(method="wilson")
    assert share(np.arange(200) < right)[1:] == pytest.approx((expected.low, expected.high), abs=1e-12)


def test_intervals_by_group_hold_the_truth_where_those_by_sample_do_not():
    rng, groups = np.random.default_rng(0), np.arange(600) // 20
    draws = [rng.random(600) < rng.beta(2, 0.5, 30)[groups] for _ in range(400)]

    def holds(by):
        return np.mean([low <= 0.8 <= high for _, low, high in (share(mask, by) for mask in draws)])

    assert 0.92 < holds(groups) < 0.99 and holds(None) < 0.6


@pytest.mark.parametrize(("count", "gap"), [(400, 1.0), (60, 2.5)])
def test_the_intervals_of_a_ranking_hold_the_truth(count, gap):
    rng = np.random.default_rng(0)

    def draw(size):
        y = np.arange(size) % 4 == 0
        return ranking(gap * y + rng.normal(size=size), y, ~y)

    truths = [stats.norm.cdf(gap / 2**0.5), draw(200_000)[1].value]
    intervals = np.array([[estimate.as_share() for estimate in draw(count)] for _ in range(400)])
    held = ((intervals[..., 1] <= truths) & (truths <= intervals[..., 2])).mean(0)
    assert (held > 0.92).all()


def test_digits_follow_the_interval():
    assert percent_within(0.7812, 0.7171, 0.8313) == "78 % (71 to 84)"
    assert percent_within(0.98764, 0.9851, 0.9897) == "98.8 % (98.5 to 99.0)"
    assert percent_within(0.999, 0.95, 0.9999) == "99 % (95 to 100)"
    assert share_text({"auc": 0.8444, "intervals": {"auc": [0.801, 0.879]}}, "auc") == "0.84 (0.80 to 0.88)"
