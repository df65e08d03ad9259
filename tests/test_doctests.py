"""The examples in docstrings give what they show."""

import doctest
import importlib
from pathlib import Path

import pytest

import mpidooco

PACKAGE = Path(mpidooco.__file__).parent
MODULES = sorted(
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in PACKAGE.rglob("*.py")
    if ">>> " in path.read_text(encoding="utf-8")
)


@pytest.mark.parametrize("name", MODULES)
def test_the_examples_in_a_modules_docstrings(name):
    failed, attempted = doctest.testmod(importlib.import_module(name), verbose=False)
    assert attempted and not failed
