"""The public names, and the signatures that they show."""

import inspect
import subprocess
import sys

import msgspec
import pytest

import mpidooco
from mpidooco.settings import Settings
from mpidooco.storage.origin import OPERATIONAL

DEFAULTS = msgspec.structs.asdict(Settings())


def shown(function):
    parameters = inspect.signature(function).parameters
    assert all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters.values())
    return {name: parameter.default for name, parameter in parameters.items()}


@pytest.mark.parametrize("function", [mpidooco.run, mpidooco.compare])
def test_a_signature_shows_every_setting_with_its_default(function):
    assert {name: shown(function)[name] for name in DEFAULTS} == DEFAULTS


def test_resume_shows_the_settings_that_may_change():
    assert shown(mpidooco.resume).keys() & DEFAULTS.keys() == set(OPERATIONAL)


def test_a_learner_shows_the_settings_that_it_takes():
    taken = {name: default for name, default in shown(mpidooco.Learner).items() if name in DEFAULTS}
    assert mpidooco.Learner(2, **taken).rounds == 0 and {"loss", "graph", "set"} <= taken.keys()
    for name in DEFAULTS.keys() - taken:
        with pytest.raises(mpidooco.InputError, match="setting of Learner"):
            mpidooco.Learner(2, **{name: 1})


def test_importing_the_package_loads_neither_numpy_nor_mpi():
    code = "import sys, mpidooco; print('Blocked' in dir(mpidooco), {'numpy', 'mpi4py'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True, timeout=60) == "True set()\n"
