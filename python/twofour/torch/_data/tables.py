"""The rows of a CSV or TSV file."""

import contextlib
import csv
import itertools
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from twofour.torch._data.records import column_name, find_columns, no_columns
from twofour.torch._data.text import LARGEST_ROW, Rows, read_pieces, suffix_of

_TITLE_LINES = 20  # that may stand above a header
_MOST_QUOTED_LINES = 1000
_NUMBER = re.compile(r"-?\d+([.,]\d*)?([eE][-+]?\d+)?")
_QUOTED = re.compile(r'"(?:[^"]|"")*"')
_CELL = re.compile(rf"(?:^|\t)({_QUOTED.pattern}(?=\t|\Z)|[^\t]*)")
_OPEN_CELL = re.compile(r'(?:^|\t)"(?:[^"]|"")*\Z')


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) else cell


def _quoted_row(lines: Iterable[str], width: int) -> tuple[int, list[str]] | None:
    """The lines and cells of a first row that is quoted as a spreadsheet would. Other writers leave
    a text's own quotes bare, so it must be so to the letter, and its lines no whole rows."""
    taken: list[str] = []
    for line in lines:
        taken.append(line)
        if '"' in line and not _OPEN_CELL.search("\n".join(taken)):
            break
    cells = _CELL.findall("\n".join(taken))
    is_bare = width > 1 and all(line.count("\t") == width - 1 for line in taken)
    if is_bare or not all(_QUOTED.fullmatch(cell) for cell in cells if "\n" in cell):
        return None
    return len(taken), cells


def _tab_separated(lines: Iterator[str], width: int) -> Iterator[tuple[int, list[str]]]:
    ahead, number = deque(line.removesuffix("\n") for line in itertools.islice(lines, 1)), 1
    while True:
        is_open = ahead and _OPEN_CELL.search(ahead[0])
        more = itertools.islice(lines, max((_MOST_QUOTED_LINES if is_open else 2) - len(ahead), 0))
        ahead.extend(line.removesuffix("\n") for line in more)
        if not ahead:
            return
        count, cells = ('"' in ahead[0] and _quoted_row(ahead, width)) or (1, ahead[0].split("\t"))
        yield number, list(map(_unquoted, cells))
        number += count
        for _ in range(count):
            ahead.popleft()


def _comma_separated(lines: Iterator[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), LARGEST_ROW))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    return ((reader.line_num, cells) for cells in reader)


def _table_lines(path: Path) -> Iterator[str]:
    for line in read_pieces(path, LARGEST_ROW, by_line=True):
        if len(line) == LARGEST_ROW:
            raise ValueError(f"{path} has a line past the limit of {LARGEST_ROW:,} characters")
        yield line


def _is_rated_pair(cells: list[str]) -> bool:
    return len(cells) > 2 and bool(_NUMBER.fullmatch(cells[2].strip())) and not any(cells[3:])


def _header_of_rated_pairs(lines: list[str]) -> list[str]:
    """The STS benchmark and its like come without one: two sentences and a number in each row."""
    for delimiter in "\t,;":
        quoting: Any = csv.QUOTE_NONE if delimiter == "\t" else csv.QUOTE_MINIMAL
        with contextlib.suppress(csv.Error):
            reader = csv.reader(lines, delimiter=delimiter, quoting=quoting, skipinitialspace=True)
            rows = [row for row in reader if any(map(str.strip, row))]
            alike = sum(
                _is_rated_pair(row) and all(len(text.split()) > 1 for text in row[:2])
                for row in rows
            )
            if 2 * alike > len(rows) and _is_rated_pair(rows[0]):
                return [delimiter.join(("sentence1", "sentence2", "score"))]
    return []


def table_rows(path: Path, chosen: tuple[str, ...]) -> Rows:
    lines, tried = _table_lines(path), []
    first = list(itertools.islice(lines, _TITLE_LINES))
    supplied = _header_of_rated_pairs(first)
    lines = itertools.chain(supplied, first, lines)
    for line in itertools.islice(lines, _TITLE_LINES):
        delimiter = min(
            ",\t;|" if suffix_of(path) == ".csv" else "\t,;|", key=lambda d: -line.count(d)
        )
        tried.append(names := [column_name(cell).strip("\"' ") for cell in line.split(delimiter)])
        if find_columns(tuple(names), chosen):
            break
    else:
        if rows := list(filter(any, tried)):  # the header is the first of the usual width
            [(width, _)] = Counter(map(len, rows)).most_common(1)
            raise no_columns(str(path), next(row for row in rows if len(row) == width), chosen)
        return
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise ValueError(f"{path} has two columns named {twice[0]!r}")
    number, above = 0, len(tried) - len(supplied)
    try:
        is_tabbed = delimiter == "\t"
        for number, cells in (
            _tab_separated(lines, len(names)) if is_tabbed else _comma_separated(lines, delimiter)
        ):
            where = f"{path}, line {above + number},"
            if not any(cells := [cell.strip() for cell in cells]):
                continue
            if any(cells[len(names) :]) or any(names[len(cells) :]):
                raise ValueError(f"{where} has {len(cells)} cells, but the header has {len(names)}")
            yield where, dict(zip(names, cells, strict=False))
    except csv.Error as error:
        raise ValueError(f"{path}, line {above + number + 1}, is not valid CSV: {error}") from None
