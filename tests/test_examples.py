from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.name)
def test_example_runs(python, path, tmp_path):
    result = python(path, ranks=2 if "mpi4py" in path.read_text() else None, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert result.stdout.strip()


def test_experiment_file_runs(cli, tmp_path):
    result = cli("run", EXAMPLES / "experiment.toml", "--out", tmp_path / "run")
    assert result.exit_code == 0, result.stderr
    assert "it learned" in result.stdout
