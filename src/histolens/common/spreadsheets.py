"""The cells of a CSV file or an Excel workbook, as text."""

import csv
import io
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from histolens.common.errors import HistoLensError
from histolens.common.files import PathLike, read_bytes

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm")
MAX_TABLE_BYTES = 50_000_000
MAX_COLUMNS = 256
_LONGEST_GAP = 1000
"""This many empty rows end a sheet: stray formatting can stretch one to a million."""


def read_sheets(path: PathLike) -> Iterator[Iterator[list[str]]]:
    """Each way to read the file as rows: a workbook's sheets, or text with each separator.

    The caller knows its headings, which tell the right one more surely than sniffing does.
    """
    name, suffix = Path(path).name, Path(path).suffix.lower()
    if suffix in (".xls", ".ods", ".numbers"):
        raise HistoLensError(f"Save {name} as an Excel workbook (.xlsx) or as CSV, then read that.")
    content = read_bytes(path, MAX_TABLE_BYTES)
    if suffix in (".xlsx", ".xlsm"):
        return _workbook_sheets(content, name)
    text = content.decode("utf-8-sig", errors="replace")
    return (_text_rows(text, separator, name) for separator in ",;\t|")


def _text_rows(text: str, separator: str, name: str) -> Iterator[list[str]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            yield _as_text(row)
    except csv.Error as error:
        raise HistoLensError(f"Line {reader.line_num} of {name} is damaged: {error}.") from error


def _workbook_sheets(content: bytes, name: str) -> Iterator[Iterator[list[str]]]:
    from openpyxl import load_workbook

    try:
        unpacked = sum(member.file_size for member in ZipFile(io.BytesIO(content)).infolist())
        if unpacked > MAX_TABLE_BYTES:
            raise HistoLensError(f"{name} unpacks to over {MAX_TABLE_BYTES / 1e6:,.0f} MB.")
        sheets = load_workbook(io.BytesIO(content), data_only=True).worksheets
    except (HistoLensError, MemoryError):
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise.
        raise HistoLensError(
            f"{name} is damaged, protected by a password or not an Excel workbook."
        ) from error
    return map(_sheet_rows, sorted(sheets, key=lambda sheet: sheet.sheet_state != "visible"))


def _sheet_rows(sheet: Any) -> Iterator[list[str]]:
    """A cell that is merged downwards, as a patient's often is, counts in each of its rows."""
    merged = {
        (row, cells.min_col): cells.start_cell.value
        for cells in sheet.merged_cells.ranges
        for row in range(cells.min_row, cells.max_row + 1)
    }
    gap = 0
    for row in sheet.iter_rows(max_col=min(sheet.max_column, MAX_COLUMNS)):
        texts = _as_text(merged.get((cell.row, cell.column), cell.value) for cell in row)
        gap = 0 if any(texts) else gap + 1
        if gap > _LONGEST_GAP:
            return
        yield texts


def _as_text(cells: Iterable[object]) -> list[str]:
    whole = (int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in cells)
    return ["" if cell is None else str(cell).strip() for cell in islice(whole, MAX_COLUMNS)]
