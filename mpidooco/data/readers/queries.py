"""DuckDB, and a block of a table as the source of a query."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cache
from typing import Any


@cache
def _database() -> Any:
    import duckdb

    off = ("autoinstall_known_extensions", "autoload_known_extensions", "enable_external_file_cache")
    return duckdb.connect(config={"threads": 1, "temp_directory": "", **dict.fromkeys(off, False)})


def connect() -> Any:
    """A DuckDB that fetches no extension and spills to no file. Queries call the columns c0, c1..."""
    connection = _database().cursor()
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return connection


@dataclass
class Block:
    """Some rows of a table, as the end of a query."""

    source: str
    parameters: list[Any]
    #: Where its k-th row is in the file, in words.
    locate: Callable[[int], str]
    #: Expressions that are true in rows with no text at all, and in rows with too few or too many cells.
    empty: str = "false"
    ragged: str = "false"
    #: What is wrong with the block's structure, if that can be told.
    diagnose: Callable[[], str | None] = lambda: None
    #: Fewer rows than this are suspect: DuckDB ends a block without a word at a quote that never closes.
    lines: int = 0
    #: Whether a cell may have an underscore, which DuckDB would skip between digits.
    underscores: bool = True
    #: Queries that were started ahead of time, by their expressions.
    started: dict[tuple[str, ...], Future[list[Any]]] = field(default_factory=dict)

    def run(self, connection: Any, expressions: Sequence[str]) -> list[Any]:
        selected = ", ".join(f"{expression} AS e{place}" for place, expression in enumerate(expressions))
        result = connection.execute(f"SELECT {selected} FROM {self.source}", self.parameters)
        return list(result.fetchnumpy().values())
