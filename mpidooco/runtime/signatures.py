"""Signatures that list the settings, for ``help``, notebooks and :func:`inspect.signature`."""

import inspect
from collections.abc import Callable, Collection
from typing import Any, TypeVar

import msgspec

from mpidooco.settings import Settings

Function = TypeVar("Function", bound=Callable[..., Any])


def takes_settings(
    names: Collection[str] = Settings.__struct_fields__, more: Collection[str] = ()
) -> Callable[[Function], Function]:
    """Show these settings with their defaults, and ``more`` keywords, in place of a last ``**settings``."""
    defaults = msgspec.structs.asdict(Settings())
    shown = {name: defaults[name] for name in names} | dict.fromkeys(more)

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        *own, _ = signature.parameters.values()
        keywords = (
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
            for name, default in shown.items()
        )
        function.__dict__["__signature__"] = signature.replace(parameters=[*own, *keywords])
        return function

    return decorate
