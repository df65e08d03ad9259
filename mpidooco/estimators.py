"""A regressor and a classifier for scikit-learn, which nothing else in the package imports."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import expit, softmax

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils import check_random_state
    from sklearn.utils.multiclass import check_classification_targets, unique_labels
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "mpidooco.estimators needs scikit-learn 1.6 or later: pip install scikit-learn"
    ) from error

from mpidooco.arrays import Array
from mpidooco.problems.losses import Loss, make_loss
from mpidooco.runtime.final.in_memory import Session
from mpidooco.settings import parse_settings

_SCALING_ROWS = 32  # partial_fit takes the scaling from at least this many


class _Estimator(BaseEstimator):
    """Rows are dealt in turn to ``learners`` on a ``graph``, and learned in one pass."""

    learners: int
    graph: str | None
    algorithm: str
    l2: float
    shuffle: bool | str
    random_state: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def _checked(self, X: Any, y: Any, first: bool) -> tuple[Any, Array]:
        numeric = isinstance(self, RegressorMixin)
        return validate_data(self, X, y, reset=first, accept_sparse="csr", dtype=float, y_numeric=numeric)

    def _fit(self, X: Any, y: Array, loss: Loss) -> Self:
        if self.shuffle not in (True, False, "auto"):
            raise ValueError(f"shuffle is True, False or 'auto', not {self.shuffle!r}")
        if _grouped(y) if self.shuffle == "auto" else self.shuffle:
            order = check_random_state(self.random_state).permutation(len(y))
            X, y = X[order], y[order]
        self._begin(X, y, loss)
        return self._learn(X, y)

    def _continue(self, X: Any, y: Array, loss: Loss, first: bool) -> Self:
        """While the rows are too few to scale by, they are kept, and each call begins again."""
        if not first and self._early is None:
            return self._learn(X, y)
        if not first:
            stack = sparse.vstack if sparse.issparse(X) or sparse.issparse(self._early[0]) else np.vstack
            X, y = stack([self._early[0], X]), np.concatenate([self._early[1], y])
        self._begin(X, y, loss)
        return self._learn(X, y)

    def _begin(self, X: Any, y: Array, loss: Loss) -> None:
        """Dense columns are standardised, and sparse ones divided by their largest magnitude."""
        self._early: Any = (X.copy(), y.copy()) if len(y) < _SCALING_ROWS else None
        if sparse.issparse(X):
            centre, scale = np.zeros(X.shape[1]), abs(X).max(axis=0).toarray().ravel()
        else:
            centre, scale = X.mean(axis=0), X.std(axis=0)
        self._centre, self._scale = centre, np.where(scale > 1e-12 * np.abs(centre), scale, 1.0)
        numeric = loss.target == "number" and loss.degree
        self._loss, self._scaling = loss, loss.scaling(y.mean(), y.std() or 1.0) if numeric else (0.0, 1.0)
        names = "learners", "graph", "algorithm", "l2"
        settings = parse_settings({name: getattr(self, name) for name in names})
        self._session = Session(settings, loss, X.shape[1] + 1, self._scaling)

    def _learn(self, X: Any, y: Array) -> Self:
        ones, (centre, scale) = np.ones((len(y), 1)), self._scaling
        if sparse.issparse(X) and not self._centre.any():
            rows = sparse.hstack([sparse.csr_array(X) @ sparse.diags_array(1 / self._scale), ones], "csr")
            rows.indices, rows.indptr = rows.indices.astype(np.int32), rows.indptr.astype(np.int32)
        else:
            rows = np.hstack(
                [((X.toarray() if sparse.issparse(X) else X) - self._centre) / self._scale, ones]
            )
        weights = self._session.learn(rows, (y - centre) / scale).reshape(-1, rows.shape[1])
        if self._loss.linked:  # as in `Saved.terms`
            centre, scale = np.log(scale), 1.0
        self.coef_ = scale * weights[:, :-1] / self._scale
        self.intercept_ = scale * weights[:, -1] + centre - self.coef_ @ self._centre
        if isinstance(self, RegressorMixin):
            self.coef_, self.intercept_ = self.coef_[0], self.intercept_[0]
        return self

    def _scores(self, X: Any) -> Array:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, accept_sparse="csr", dtype=float)
        return X @ self.coef_.T + self.intercept_


class Regressor(RegressorMixin, _Estimator):
    """A linear model under a built-in ``loss`` for numbers. ``predict`` uses the saved model.

    ``fit`` takes the rows' order for that of time, unless ``shuffle`` is true, or is "auto" and they are
    sorted by the target. The scaling is from ``fit``, or from the first call or 32 rows of ``partial_fit``.
    """

    def __init__(
        self, loss: str = "squared", *, learners: int = 1, graph: str | None = None, algorithm: str = "auto",
        l2: float = 0.0, shuffle: bool | str = "auto", random_state: Any = 0,
    ) -> None:  # fmt: skip
        self.loss, self.learners, self.graph, self.algorithm = loss, learners, graph, algorithm
        self.l2, self.shuffle, self.random_state = l2, shuffle, random_state

    def fit(self, X: Any, y: Any) -> Self:
        X, y = self._checked(X, y, True)
        return self._fit(X, y.astype(float), self._made_loss())

    def partial_fit(self, X: Any, y: Any) -> Self:
        X, y = self._checked(X, y, first := not self.__sklearn_is_fitted__())
        return self._continue(X, y.astype(float), self._made_loss(), first)

    def predict(self, X: Any) -> Array:
        scores = self._scores(X)
        return self._loss.link(scores)

    def _made_loss(self) -> Loss:
        if (loss := make_loss(self.loss)).target != "number":
            raise ValueError(f"the {self.loss} loss does not predict numbers")
        return loss


class Classifier(ClassifierMixin, _Estimator):
    """Logistic regression, or softmax for more than two classes. The parameters are :class:`Regressor`'s."""

    def __init__(
        self, *, learners: int = 1, graph: str | None = None, algorithm: str = "auto", l2: float = 0.0,
        shuffle: bool | str = "auto", random_state: Any = 0,
    ) -> None:  # fmt: skip
        self.learners, self.graph, self.algorithm = learners, graph, algorithm
        self.l2, self.shuffle, self.random_state = l2, shuffle, random_state

    def fit(self, X: Any, y: Any) -> Self:
        X, y = self._checked(X, y, True)
        check_classification_targets(y)
        self.classes_ = unique_labels(y)
        return self._fit(X, *self._encoded(y))

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """The first call needs all the ``classes``."""
        X, y = self._checked(X, y, first := not self.__sklearn_is_fitted__())
        check_classification_targets(y)
        if first and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit")
        if first:
            self.classes_ = unique_labels(classes)
        elif classes is not None and not np.array_equal(unique_labels(classes), self.classes_):
            raise ValueError(f"the classes {classes!r} are not those of the first call, {self.classes_!r}")
        return self._continue(X, *self._encoded(y), first)

    def decision_function(self, X: Any) -> Array:
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict_proba(self, X: Any) -> Array:
        scores = self._scores(X)
        return expit(scores * [-1, 1]) if scores.shape[1] == 1 else softmax(scores, axis=1)

    def predict(self, X: Any) -> Array:
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)]

    def _encoded(self, y: Array) -> tuple[Array, Loss]:
        if (count := len(self.classes_)) < 2:
            raise ValueError("a classifier needs two classes or more, but there is only one class")
        if not (known := np.isin(y, self.classes_)).all():
            raise ValueError(f"the label {y[~known][0]!r} is not among the classes {self.classes_!r}")
        places = np.searchsorted(self.classes_, y).astype(float)
        return (
            (2 * places - 1, make_loss("logistic")) if count == 2 else (places, make_loss("softmax", count))
        )


def _grouped(y: Array) -> bool:
    """Whether the targets are sorted, or each comes in one run."""
    steps = np.diff(y)
    values = len(np.unique(y))
    return bool((steps >= 0).all() or (steps <= 0).all() or np.count_nonzero(steps) < values <= len(y) / 2)
