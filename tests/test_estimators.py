import pickle
import subprocess
import sys

import numpy as np
import pytest

pytest.importorskip("sklearn")

from sklearn.datasets import load_iris
from sklearn.linear_model import Ridge
from sklearn.utils.estimator_checks import check_estimator

from mpidooco.estimators import Classifier, Regressor


@pytest.mark.parametrize("estimator", [Regressor(), Classifier()], ids=repr)
def test_the_checks_of_scikit_learn(estimator):
    results = check_estimator(estimator, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.parametrize("learners", [1, 3])
def test_pieces_of_any_size_learn_what_ridge_does(learners):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 3)) * [1, 1000, 0.01] + 50
    y = X @ [1, 0.002, 100] + rng.normal(size=1000)
    model = Regressor(learners=learners)
    for rows in np.split(np.arange(1000), [1, 2, 40, 41, 500]):
        model = pickle.loads(pickle.dumps(model.partial_fit(X[rows], y[rows])))
    assert np.std(model.predict(X) - Ridge(1e-9).fit(X, y).predict(X)) < 0.05


def test_rows_sorted_by_class_are_shuffled():
    X, y = load_iris(return_X_y=True)
    assert Classifier().fit(X, y).score(X, y) > 0.85


def test_nothing_else_imports_scikit_learn():
    code = "import sys; from mpidooco import *; assert 'sklearn' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)
