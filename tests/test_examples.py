import re
from pathlib import Path

import pytest
from pytest import approx

EXAMPLES = Path(__file__).parent.parent / "examples"

#: For each example: patterns for the numbers that it prints, and a test of those numbers.
RESULTS = {
    "base_learner.py": {r"mean loss ([\d.]+)": lambda loss: loss[0] < 0.25},
    "constrained_problem.py": {
        r"that is (\S+) against": lambda regret: abs(regret[0]) < 2,
        r"shortfall is ([\d.]+)": lambda shortfall: shortfall[0] < 0.1,
    },
    "delayed_gradients.py": {r"mean loss (\S+)": lambda losses: losses[0] < losses[1] < losses[2] < 0.2},
    "game.py": {
        r"loads \[([\d.]+)": lambda load: 8.5 < load[0] < 9.1,
        r"first link is ([\d.]+)": lambda excess: excess[0] < 0.05,
    },
    "live_learner.py": {r"ends at \[(.*?)\]": lambda weights: weights == approx([1, -2, 3] * 2, abs=0.1)},
    "own_parts.py": {r"about ([\d.]+)": lambda quantiles: quantiles == approx([0.9, 0.9], abs=0.03)},
    "robust_rule.py": {r"(\S+) from the true": lambda errors: errors[0] < errors[2] < 0.4 < 2 < errors[1]},
    "sites_csv.py": {
        r"temperature +([\d.]+)": lambda slope: slope == approx([2], abs=0.1),
        r"in a gale: ([\d.]+)": lambda ozone: ozone == approx([30 + 2 * 25 - 15], abs=2),
    },
    "target_tracking.py": {r"(?:bank|domd) .* target (\S+)": lambda distances: max(distances) < 1},
}


# The service's kills a rank, and so is run in tests/cluster.
@pytest.mark.parametrize(
    "path", sorted({*EXAMPLES.glob("*.py")} - {EXAMPLES / "live_service.py"}), ids=lambda path: path.name
)
def test_an_example_gives_its_result(python, path, tmp_path):
    result = python(path, ranks=2 if "mpi4py" in path.read_text() else None, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    for pattern, holds in RESULTS[path.name].items():
        numbers = [float(word) for found in re.findall(pattern, result.stdout) for word in found.split()]
        assert numbers and holds(numbers), result.stdout


def test_experiment_file_runs(cli, tmp_path):
    result = cli("run", EXAMPLES / "experiment.toml", "--out", tmp_path / "run")
    assert result.exit_code == 0, result.stderr
    assert "it learned" in result.stdout
