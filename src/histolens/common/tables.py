"""CSV and Excel files that open correctly in a spreadsheet."""

import csv
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

from histolens.common.files import PathLike, write_bytes

_FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(path: PathLike, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table atomically. None and NaN are empty cells, and text is never a formula.

    Pass numbers as numbers: the text "-1" gets the apostrophe that keeps "-1+A1" from running.
    """
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, header))
    writer.writerows(map(_cell, row) for row in rows)
    # Without the byte order mark, Excel takes accents and µ for another encoding.
    write_bytes(path, text.getvalue().encode("utf-8-sig", errors="replace"))


def _cell(value: object) -> str:
    if value is None:
        return ""
    # The built-in types come first, since an abstract one is slow to check a million times.
    if isinstance(value, float):
        return f"{value:.10g}" if math.isfinite(value) else ""
    if isinstance(value, (int, Integral)):
        return str(value)
    if isinstance(value, Real):
        # Through its shortest text, so that a float32 does not gain digits that it never had.
        return _cell(float(str(value)))
    text = str(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def write_workbook(
    path: PathLike, sheets: Mapping[str, tuple[Sequence[str], Iterable[Sequence[object]]]]
) -> None:
    """Write an Excel file atomically, from a header and rows for each sheet. Text stays text."""
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
    from openpyxl.utils import get_column_letter

    def cell(sheet: Any, value: object) -> object:
        if not isinstance(value, str):
            return value
        plain = ILLEGAL_CHARACTERS_RE.sub(" ", value.encode(errors="replace").decode())
        text = WriteOnlyCell(sheet, plain)
        text.data_type = "s"
        return text if value else None

    workbook, content = Workbook(write_only=True), io.BytesIO()
    for title, (header, rows) in sheets.items():
        sheet = workbook.create_sheet(title)
        sheet.freeze_panes = "A2"
        for number, name in enumerate(header, 1):
            sheet.column_dimensions[get_column_letter(number)].width = max(len(name) + 2, 14)
        for row in (header, *rows):
            sheet.append([cell(sheet, value) for value in row])
    workbook.save(content)
    write_bytes(path, content.getvalue())
