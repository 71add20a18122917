"""CSV and xlsx: a header somewhere near the top, then one case a row."""

import csv
import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from fairpair import limits
from fairpair.spec.casefile.columns import column_key, field_for, is_header
from fairpair.spec.casefile.source import Row, RowError, Source

_HEADER_WITHIN = 50
_DELIMITERS = ",;\t|"
_NO_HEADER = "no header row has an `instruction` (or `question`) column. Add one."
Cells = tuple[int, Sequence[Any]]


def read_csv(source: Source) -> Iterator[Row]:
    text = source.text()
    csv.field_size_limit(max(csv.field_size_limit(), limits.CASE_FILE_BYTES))
    declared = re.match(r'"?sep=(.)', text)
    headers = [
        (len(cells), delimiter)
        for delimiter in (declared[1] if declared else _DELIMITERS)
        for _, cells in islice(_records(text[: limits.MIB], delimiter, False), _HEADER_WITHIN)
        if is_header(cells)
    ]
    if not headers:
        raise RowError(_NO_HEADER)
    delimiter = max(headers, key=lambda header: header[0])[1]
    return _rows(_records(text, delimiter, True), whole_rows=True)


def _records(text: str, delimiter: str, strict: bool) -> Iterator[Cells]:
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter, strict=strict, skipinitialspace=True
    )
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            yield number, cells
    except csv.Error as error:
        raise RowError(
            f'a quote is out of place ({error}). Inside a quoted cell, write " as "".', number + 1
        ) from None


def _rows(records: Iterable[Cells], whole_rows: bool = False) -> Iterator[Row]:
    header: list[str] | None = None
    for number, cells in records:
        filled = {n: cell for n, cell in enumerate(cells) if cell is not None and str(cell).strip()}
        if not filled:
            continue
        names = [str(cell or "").strip() for cell in cells]
        if header is None:
            header = _header(names, number) if is_header(cells) else None
        elif names != header:  # joined files repeat it
            named = {n for n, name in enumerate(header) if name}
            # pandas writes its index as a first column with no name.
            if stray := [n for n in filled if n not in named and n > 0]:
                hint = " Quote a cell that holds the separator." if whole_rows else ""
                raise RowError(
                    f"{str(filled[stray[0]])[:40]!r} is in column {stray[0] + 1}, which has no "
                    f"header.{hint}",
                    number,
                )
            yield Row(number, {header[n]: cell for n, cell in filled.items() if n in named})


def _header(names: list[str], number: int) -> list[str]:
    seen = set()
    for name in filter(None, names):
        try:
            key = field_for(name) or column_key(name)
        except RowError as error:
            raise RowError(str(error), number) from None
        if key in seen:
            raise RowError(f"the column {key!r} is there twice. Keep one.", number)
        seen.add(key)
    return names


def read_xlsx(source: Source) -> Iterator[Row]:
    data = source.data()
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(part.file_size for part in archive.infolist()) > limits.CASE_FILE_BYTES:
                megabytes = limits.CASE_FILE_BYTES // limits.MIB
                raise RowError(f"unpacks to more than {megabytes} MiB. Split the file.")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions that we do not read
            return iter(list(islice(_rows(_sheet_records(data)), limits.CASES + 1)))
    except RowError:
        raise
    except Exception as error:  # openpyxl has no one error for a damaged workbook
        raise RowError(
            f"cannot be read as a workbook ({error}). Save it as .xlsx, with no password."
        ) from None


def _sheet_records(data: bytes) -> Iterator[Cells]:
    from openpyxl import load_workbook

    book = load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # type: ignore[attr-defined]  # some writers understate them
    sheets = [
        sheet
        for sheet in book.worksheets
        if sheet.sheet_state == "visible"
        and any(map(is_header, islice(sheet.iter_rows(values_only=True), _HEADER_WITHIN)))
    ]
    sheets = [sheet for sheet in sheets if sheet.title.strip().lower() == "cases"] or sheets
    if not sheets:
        raise RowError(_NO_HEADER)
    if len(sheets) > 1:
        titles = ", ".join(repr(sheet.title) for sheet in sheets)
        raise RowError(f"the sheets {titles} all hold cases. Name the one to run 'cases'.")
    for number, cells in enumerate(sheets[0].iter_rows(), 1):
        yield number, [_cell(cell, number) for cell in cells]


def _cell(cell: Any, number: int) -> object:
    value = cell.value
    if cell.data_type == "e":
        raise RowError(f"cell {cell.coordinate} holds the error {value}. Mend it.", number)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return str(value)
    if type(value) is int and re.fullmatch("00+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))  # shown as 007
    return value
