"""Decentralized online convex optimization in changing environments, over MPI.

Every name is imported on first use, so importing the package loads neither numpy nor MPI.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mpidooco.algorithms.base import Algorithm as Algorithm
    from mpidooco.algorithms.base import Setup as Setup
    from mpidooco.algorithms.reduction.bases.base import BaseLearner as BaseLearner
    from mpidooco.analysis.comparing.comparison import Comparison as Comparison
    from mpidooco.analysis.comparing.comparison import compare as compare
    from mpidooco.analysis.evaluation import Evaluation as Evaluation
    from mpidooco.analysis.evaluation import evaluate as evaluate
    from mpidooco.analysis.reporting.page import report as report
    from mpidooco.arrays import State as State
    from mpidooco.errors import InputError as InputError
    from mpidooco.errors import RunError as RunError
    from mpidooco.problems.base import Problem as Problem
    from mpidooco.problems.base import Request as Request
    from mpidooco.problems.domains import Domain as Domain
    from mpidooco.problems.feedback import Feedback as Feedback
    from mpidooco.problems.kinds import AggregativeProblem as AggregativeProblem
    from mpidooco.problems.kinds import ConstrainedProblem as ConstrainedProblem
    from mpidooco.problems.kinds import CoupledProblem as CoupledProblem
    from mpidooco.problems.kinds import FunctionProblem as FunctionProblem
    from mpidooco.problems.kinds import Game as Game
    from mpidooco.problems.losses.base import Loss as Loss
    from mpidooco.runtime.api import resume as resume
    from mpidooco.runtime.api import run as run
    from mpidooco.runtime.learner import Learner as Learner
    from mpidooco.runtime.model import coefficients as coefficients
    from mpidooco.runtime.model import predict as predict
    from mpidooco.runtime.model import saved_predictions as saved_predictions
    from mpidooco.storage.folder import Run as Run
    from mpidooco.storage.folder import load_run as load_run

__version__ = "0.1.0"

_HOMES = {
    "AggregativeProblem": "problems.kinds",
    "Algorithm": "algorithms.base",
    "BaseLearner": "algorithms.reduction.bases.base",
    "Comparison": "analysis.comparing.comparison",
    "ConstrainedProblem": "problems.kinds",
    "CoupledProblem": "problems.kinds",
    "Domain": "problems.domains",
    "Evaluation": "analysis.evaluation",
    "Feedback": "problems.feedback",
    "FunctionProblem": "problems.kinds",
    "Game": "problems.kinds",
    "InputError": "errors",
    "Learner": "runtime.learner",
    "Loss": "problems.losses",
    "Problem": "problems.base",
    "Request": "problems.base",
    "Run": "storage.folder",
    "RunError": "errors",
    "Setup": "algorithms.base",
    "State": "arrays",
    "coefficients": "runtime.model",
    "compare": "analysis.comparing.comparison",
    "evaluate": "analysis.evaluation",
    "load_run": "storage.folder",
    "predict": "runtime.model",
    "report": "analysis.reporting.page",
    "resume": "runtime.api",
    "run": "runtime.api",
    "saved_predictions": "runtime.model",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "testing":
        return import_module("mpidooco.testing")
    if name not in _HOMES:
        raise AttributeError(f"module 'mpidooco' has no attribute {name!r}")
    return getattr(import_module(f"mpidooco.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_HOMES]
