"""Parquet files, without their nested columns."""

import glob
import re
from collections.abc import Iterator
from pathlib import Path

from mpidooco.data.readers.base import BLOCK_NUMBERS, Reading
from mpidooco.data.readers.queries import Block
from mpidooco.data.readers.tables import TableReader


class ParquetReader(TableReader):
    def __init__(self, path: Path, legacy: bool) -> None:
        super().__init__(path)
        self._pattern = glob.escape(str(path))
        fields = Block("parquet_schema(?)", [self._pattern], str)
        names, children = self._select(fields, ["name", "coalesce(num_children, 0)"])
        self.columns, nested = [], 0
        for name, count in zip(names[1:], children[1:], strict=True):  # a tree, in preorder
            if not nested:
                self.columns.append("" if count or name.startswith("__index_level_") else name.strip())
            nested = max(nested - 1, 0) + count
        self.check_width(len(self.columns))
        aliases = ", ".join(f"c{place}" for place in range(len(self.columns)))
        self._table = f"read_parquet(?, hive_partitioning = false) AS cells({aliases})"
        described = Block(f"(DESCRIBE FROM {self._table})", [self._pattern], str)
        for cell, kind in zip(*self._select(described, ["column_name", "column_type"]), strict=True):
            if re.fullmatch(r"[A-Z]*INT(EGER)?|FLOAT|DOUBLE|DECIMAL.*\)", kind) and not legacy:
                self.typed.add(cell)

    def cut(self, reading: Reading) -> Iterator[Block]:
        table = self._table
        rows = int(self._select(Block(table, [self._pattern], str), ["count(*)"])[0][0])
        step = max(1000, 2 * BLOCK_NUMBERS // len(self.columns))
        for first in range(0, rows, step):
            source = f"{table} WHERE file_row_number >= {first} AND file_row_number < {first + step}"
            yield Block(source, [self._pattern], lambda row, first=first: f"row {first + row + 1}")  # type: ignore[misc]
