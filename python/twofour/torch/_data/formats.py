"""The rows of a file, as a stream. A new format is a row of READERS."""

import itertools
import json
import re
from collections.abc import Callable
from pathlib import Path

from twofour._base.text import cause
from twofour.torch._data.records import LABELS, column_name, find_columns, no_columns
from twofour.torch._data.tables import table_rows
from twofour.torch._data.text import LARGEST_ROW, Rows, read_pieces, suffix_of


def _plain_rows(path: Path, _: tuple[str, ...]) -> Rows:
    number = 1
    for line in read_pieces(path, by_line=True):
        yield f"{path}, line {number},", line.removesuffix("\n")
        number += line.endswith("\n")


def _json_rows(path: Path, _: tuple[str, ...]) -> Rows:
    """Values one after another, each a row or a list of rows."""
    decoder, gaps = json.JSONDecoder(), (re.compile(r"\s*"), re.compile(r"[\s,]*"))
    pieces, text, at, line, in_list = read_pieces(path), "", 0, 1, False
    while True:
        end = gaps[in_list].match(text, at).end()  # type: ignore[union-attr]
        line, at = line + text.count("\n", at, end), end
        if text.startswith("]" if in_list else "[", at):
            at, in_list = at + 1, not in_list
            continue
        where = f"{path}, line {line},"
        try:
            value, end = decoder.raw_decode(text, at)
        except (ValueError, RecursionError) as error:
            # As much again, so that a long record is not parsed over and over.
            count = 1 + (len(text) - at) // 2**16 if len(text) - at < LARGEST_ROW else 0
            more = "".join(itertools.islice(pieces, count)) or None
            if more is None and at == len(text) and not in_list:
                return
            if more is None:
                limit = f", or is over the limit of {LARGEST_ROW:,} characters" * (
                    len(text) - at >= LARGEST_ROW
                )
                raise ValueError(
                    f"{where} is not valid JSON ({getattr(error, 'msg', error)}){limit}"
                ) from None
            text, at = text[at:] + more, 0
            continue
        line, at = line + text.count("\n", at, end), end
        yield where, value


def _column_rows(path: Path, chosen: tuple[str, ...]) -> Rows:
    import pyarrow.parquet

    try:
        is_parquet = suffix_of(path) == ".parquet"
        file = (
            pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False)
            if is_parquet
            else pyarrow.ipc.open_stream(str(path))
        )
        names = {
            column_name(name): name
            for name in (file.schema_arrow if is_parquet else file.schema).names
        }
        if (columns := find_columns(tuple(names), chosen)) is None:
            raise no_columns(str(path), names, chosen)
        wanted = [names[name] for name in dict.fromkeys((*columns, *LABELS)) if name in names]
        batches = (
            file.iter_batches(256, columns=wanted, use_threads=False)
            if is_parquet
            else (batch.select(wanted) for batch in file)
        )
        for number, row in enumerate(
            itertools.chain.from_iterable(b.to_pylist() for b in batches), 1
        ):
            yield f"{path}, row {number},", row
    except (pyarrow.ArrowException, OSError) as error:
        raise ValueError(f"{path} cannot be read: {cause(error)}") from None


READERS: dict[str, Callable[[Path, tuple[str, ...]], Rows]] = {
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), _json_rows),
    **dict.fromkeys((".tsv", ".csv"), table_rows),
    **dict.fromkeys((".parquet", ".arrow"), _column_rows),
    **dict.fromkeys((".txt", ".text", ".md", ".rst", ".raw", ""), _plain_rows),
}


def reader_of(path: Path) -> Callable[[Path, tuple[str, ...]], Rows]:
    return READERS.get(suffix_of(path), _plain_rows)


def is_plain_text(path: Path) -> bool:
    return reader_of(path) is _plain_rows
