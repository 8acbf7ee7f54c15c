import pytest
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from hkr import HKRClassifier

REASON = "Repeating a row changes the folds and the batches that are drawn."
STOCHASTIC = {f"check_sample_weight_equivalence_on_{kind}_data": REASON for kind in ("dense", "sparse")}


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([HKRClassifier()], expected_failed_checks=lambda _: STOCHASTIC)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_works_in_a_grid_search_over_a_pipeline():
    pipeline = make_pipeline(QuantileTransformer(n_quantiles=20), HKRClassifier(random_state=0))
    grid = {"hkrclassifier__class_weight": [None, "balanced"]}
    search = GridSearchCV(pipeline, grid, scoring="roc_auc_ovr", cv=2, error_score="raise")
    assert search.fit(*load_wine(return_X_y=True)).best_score_ > 0.97
