"""One example of a data set, from a row with the columns that this field gives such things."""

import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

_PAIRS = (
    ("sentence1", "sentence2"),
    ("question1", "question2"),
    ("premise", "hypothesis"),
    ("question", "sentence"),
)
_SINGLES = tuple(
    (name,)
    for name in (
        "text",
        "sentence",
        "content",
        "messages",
        "conversations",
        "conversation",
        "input_ids",
    )
)
_QUERIES = (
    ("question", "context"),
    *itertools.product(("query", "anchor"), ("passage", "positive", "pos", "document", "answer")),
    ("question", "passage"),
)
# The last is the answer to those before it.
_EXCHANGES = (
    ("instruction", "input", "output"),
    ("instruction", "context", "response"),
    *itertools.product(
        ("instruction", "prompt", "question"), ("output", "response", "completion", "answer")
    ),
    ("article", "highlights"),
    ("document", "summary"),
    ("source", "target"),
)
LABELS = ("label", "score", "similarity_score", "similarity")  # all but the first, only of a pair
_ROLES = {"human": "user", "gpt": "assistant"}  # ShareGPT's names


class Record(NamedTuple):
    where: str  # the file and line, for messages
    texts: tuple[str, ...]  # one text, a pair, or the turns of a chat
    roles: tuple[str, ...] = ()  # of those turns
    ids: Sequence[int] = ()  # in place of texts
    label: str | None = None

    @property
    def size(self) -> int:
        """In characters, or about as many."""
        return sum(map(len, self.texts)) + 4 * len(self.ids)

    @property
    def is_blank(self) -> bool:
        return not self.ids and not any(map(str.strip, self.texts))


def column_name(name: str) -> str:
    return name.strip().lower()


@functools.lru_cache(maxsize=256)
def find_columns(names: tuple[str, ...], chosen: tuple[str, ...]) -> tuple[str, ...] | None:
    """Those of `names` to read: the user's choice, or else the first known set."""
    known = [chosen] if chosen else (*_PAIRS, *_SINGLES, *_EXCHANGES[:2], *_QUERIES, *_EXCHANGES)
    return next((columns for columns in known if set(columns) <= set(names)), None)


def no_columns(where: str, names: Iterable[str], chosen: Sequence[str]) -> ValueError:
    wanted = " and ".join(f'"{name}"' for name in chosen or ["text"])
    return ValueError(
        f"{where} has no string under {wanted}; its fields are {', '.join(names)[:500]}: name the "
        "one to read with --column"
    )


def _turn(message: Mapping[str, Any]) -> tuple[str, str]:
    role = str(message.get("role", message.get("from")))
    content = message["content"] if "content" in message else message["value"]
    if isinstance(content, list):  # text among images and the like
        content = "\n".join(part["text"] for part in content if part.get("text"))
    return _ROLES.get(role, role), content or ""


def _first(value: Any) -> Any:
    """Of a query's passages."""
    return next(iter(value), None) if isinstance(value, list) else value


def _content(where: str, columns: tuple[str, ...], values: list[Any]) -> Record:
    if all(isinstance(value, list) for value in values):
        items = [item for value in values for item in value]
        if all(type(item) is int for item in items):
            return Record(where, (), ids=items)
        if not isinstance(items[0], str):
            roles, texts = zip(*map(_turn, items), strict=True)
            return Record(where, texts, roles)
    if len(values) > 1:
        values = list(map(_first, values))
    if not all(value is None or isinstance(value, str) for value in values):
        raise TypeError
    if columns in _EXCHANGES:
        prompt = "\n\n".join(filter(None, values[:-1]))
        return Record(where, (prompt, values[-1] or ""), ("user", "assistant"))
    return Record(where, () if None in values else tuple(values))


def as_record(where: str, row: Any, chosen: tuple[str, ...]) -> Record:
    """A null text gives a blank record."""
    if not isinstance(row, dict):
        row, chosen = {"text": row}, ()
    row = {column_name(name): value for name, value in row.items()}
    if (columns := find_columns(tuple(row), chosen)) is None:
        raise no_columns(where, row, chosen)
    # pandas has NaN for a missing text.
    values = [row[name] if row[name] == row[name] else None for name in columns]
    try:
        record = _content(where, columns, values)
    except (TypeError, KeyError, AttributeError):
        raise ValueError(
            f"{where} has neither text, chat messages nor token ids under "
            f"{' and '.join(columns)}; its fields are {', '.join(row)[:500]}"
        ) from None
    label = next(
        (row[name] for name in LABELS[: 1 if len(columns) == 1 else None] if name in row), None
    )
    return record if label is None else record._replace(label=str(label).strip())
