# The public names. __init__.py reads this list, and imports each on first use.

from . import testing as testing
from .algorithms.base import Algorithm as Algorithm
from .algorithms.base import Blocked as Blocked
from .algorithms.base import Setup as Setup
from .algorithms.reduction.bases.base import BaseLearner as BaseLearner
from .analysis.comparing.comparison import Comparison as Comparison
from .analysis.comparing.comparison import compare as compare
from .analysis.evaluation import Evaluation as Evaluation
from .analysis.evaluation import evaluate as evaluate
from .analysis.reporting.page import report as report
from .arrays import State as State
from .errors import InputError as InputError
from .errors import RunError as RunError
from .problems.base import Problem as Problem
from .problems.base import Request as Request
from .problems.domains import Domain as Domain
from .problems.draws import Draws as Draws
from .problems.feedback import Feedback as Feedback
from .problems.formulas import RoundData as RoundData
from .problems.kinds import AggregativeProblem as AggregativeProblem
from .problems.kinds import ConstrainedProblem as ConstrainedProblem
from .problems.kinds import CoupledProblem as CoupledProblem
from .problems.kinds import FunctionProblem as FunctionProblem
from .problems.kinds import Game as Game
from .problems.losses.base import Loss as Loss
from .runtime.api import resume as resume
from .runtime.api import run as run
from .runtime.final.loaded import Model as Model
from .runtime.learner import Learner as Learner
from .runtime.model import coefficients as coefficients
from .runtime.model import load_model as load_model
from .runtime.model import predict as predict
from .runtime.model import saved_predictions as saved_predictions
from .storage.folder import Run as Run
from .storage.folder import load_run as load_run

__version__: str
