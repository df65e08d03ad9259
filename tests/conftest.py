import gc
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from click.testing import CliRunner
from compiling import compile_in_turns
from hypothesis import settings

from mpidooco.cli import main
from mpidooco.processes.launch import find_mpiexec, local_environment, usable_cores
from mpidooco.threads import ONE_THREAD

ROOT = Path(__file__).parent.parent
TIMEOUT = 180

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
gc.set_threshold(100_000)  # as the command line does: compiling makes many objects and few cycles


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config):
    """A bare `pytest` spreads over the cores. A selection stays in one process, as do the cluster's tests."""
    option = config.option
    everything = (
        config.args_source.name == "TESTPATHS" and option.markexpr == "not cluster" and not option.keyword
    )
    if everything and getattr(option, "numprocesses", 0) is None and not hasattr(config, "workerinput"):
        option.numprocesses, option.maxprocesses, option.dist = "auto", min(usable_cores(), 4), "worksteal"
        os.environ.update(ONE_THREAD)
    return (yield)


def pytest_configure():
    compile_in_turns(Path(tempfile.gettempdir()) / f"mpidooco-tests-{os.getuid()}.lock")


def pytest_collection_modifyitems(items):
    """The longest test goes first, so that no core is idle at the end."""
    items.sort(key=lambda item: item.name != "test_the_multi_rank_tests")


@pytest.fixture(scope="session", autouse=True)
def _own_record_of_trust(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture
def cli():
    """Run the command line in this process. Returns click's result: exit_code, stdout, stderr."""
    return lambda *arguments: CliRunner().invoke(main, [str(a) for a in arguments], catch_exceptions=False)


@pytest.fixture(scope="session")
def python():
    """Run `python ARGUMENTS`, under mpiexec if `ranks` is given, with a timeout. It can import `tests/`."""

    def launch(*arguments, ranks=None, env=None, cwd=None, timeout=TIMEOUT):
        launcher = [find_mpiexec(), "-n", str(ranks)] if ranks else []
        base = local_environment(ranks + 2) if ranks else dict(os.environ)
        command = [*launcher, sys.executable, *map(str, arguments)]
        environment = base | {"PYTHONPATH": str(ROOT / "tests")} | (env or {})
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, env=environment, cwd=cwd, text=True, **pipes) as process:
            try:
                stdout, stderr = process.communicate(timeout=timeout)
            except subprocess.TimeoutExpired:
                process.terminate()  # not kill: mpiexec must live long enough to end its ranks
                raise
        return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)

    return launch
