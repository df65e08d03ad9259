"""Parquet files, without their nested columns."""

import glob
import re
import tempfile
import weakref
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from mpidooco.data.readers.base import BLOCK_NUMBERS, Reading
from mpidooco.data.readers.files import scratch_errors
from mpidooco.data.readers.queries import Block
from mpidooco.data.readers.tables import TableReader
from mpidooco.errors import InputError

#: Past this many blocks in a row group, a copy costs less than decoding the group for each.
_MOST_BLOCKS = 8
_VECTOR = 2048  # DuckDB's row groups are multiples of this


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
        groups = Block("parquet_metadata(?) WHERE column_id = 0", [self._pattern], str)
        (sizes,) = self._select(groups, ["row_group_num_rows"])
        step, source = max(1000, 2 * BLOCK_NUMBERS // max(len(self.columns), 1)), self._pattern
        if sizes.max(initial=0) > _MOST_BLOCKS * step:
            step = -(-step // _VECTOR) * _VECTOR
            source = self._regrouped(step)
        for first in range(0, int(sizes.sum()), step):
            rows = f"{self._table} WHERE file_row_number >= {first} AND file_row_number < {first + step}"
            yield Block(rows, [source], partial(_locate, first))

    def _regrouped(self, step: int) -> str:
        """The path of a copy in row groups of ``step`` rows: a query decodes its group from the start."""
        import duckdb

        plain = "COMPRESSION uncompressed, DICTIONARY_SIZE_LIMIT 0, USE_TMP_FILE false"
        with scratch_errors():
            copy = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, copy.close)
        try:
            self._connection.execute(
                f"COPY (FROM {self._table}) TO '/dev/fd/{copy.fileno()}' "
                f"(FORMAT parquet, ROW_GROUP_SIZE {step}, {plain})",
                [self._pattern],
            )
        except duckdb.Error as error:
            raise InputError(f"cannot copy {self.path} to TMPDIR: {str(error).splitlines()[0]}") from None
        return f"/dev/fd/{copy.fileno()}"


def _locate(first: int, row: int) -> str:
    return f"row {first + row + 1}"
