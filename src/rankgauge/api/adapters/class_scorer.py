"""The one class that needs scikit-learn at import."""

from typing import Any

from sklearn.base import is_classifier
from sklearn.metrics._scorer import _Scorer


class ClassScorer(_Scorer):  # type: ignore[misc]
    """A scorer that tells its function the classifier's classes, as `make_scorer` cannot."""

    def _score(self, method_caller: Any, estimator: Any, *data: Any, **metadata: Any) -> Any:
        classes = estimator.classes_ if is_classifier(estimator) else None
        return super()._score(method_caller, estimator, *data, classes=classes, **metadata)
