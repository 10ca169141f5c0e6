"""Names, amounts and tables, for people to read."""

import itertools
import re
from collections.abc import Iterable, Sequence


def printable(text: str) -> str:
    """One line, in which a name from a file cannot steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def size(nbytes: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if nbytes >= scale:
            return f"{nbytes / scale:.1f} {unit}"
    return f"{nbytes:.0f} B"


def print_table(rows: Iterable[Sequence[object]], align: str = "") -> None:
    """`align` has "<" or ">" for the first columns. Nothing is cut to fit a terminal."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in itertools.zip_longest(*cells, fillvalue="")]
    for row in cells:
        columns = zip(row, align.ljust(len(widths), "<"), widths, strict=False)
        print("  ".join(f"{cell:{side}{width}}" for cell, side, width in columns).rstrip())


def cause(error: BaseException) -> str:
    """Another library's complaint, in one line."""
    return str(error).strip().partition("\n")[0] or type(error).__name__


def family(name: str) -> str:
    """A tensor's name with a star for the number of its block."""
    return re.sub(r"(?<![^.])\d+(?=\.)", "*", name)
