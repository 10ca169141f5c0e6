"""Training text for a user who has none: a language model writes it, in rounds."""

import itertools
import json
import random
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from twofour.checkpoint._files import read_json, write_json
from twofour.checkpoint._staging import sync
from twofour.torch._recovery.budget import Budget
from twofour.torch._recovery.openings import OPENINGS, REQUESTS
from twofour.torch._recovery.team import Team
from twofour.torch._running.arithmetic import fastest_type
from twofour.torch._running.self_written import sequences_at_once, write_text
from twofour.torch._running.weights import Progress

WRITER = "HuggingFaceTB/SmolLM2-135M-Instruct"  # for models that cannot write
SENTENCES_CONTEXT = 96
# Of the budget. A token takes about a third as long to write as to train on, so in that time little
# has to repeat. It is worth two passes.
_TIME_SHARE, _COUNT_SHARE = 1 / 4, 1 / 2
_UNPROMPTED, _CHATS = 1 / 5, 1 / 2  # of the texts
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")
_LEAST_SENTENCE = 12  # characters
_TEXTS_IN_A_PASSAGE = (6, 2, 4, 3)  # in turn; six fill BERT's 512 positions
_HERE = "\x00"


def after_writing(budget: Budget) -> Budget:
    return budget.part(1 - _TIME_SHARE) if budget.is_time else budget


def _opening(tokenizer: Any, chats: bool, chance: random.Random) -> list[int]:
    if tokenizer is None or chance.random() < _UNPROMPTED:
        return []
    if not (chats and tokenizer.chat_template and chance.random() < _CHATS):
        return tokenizer(chance.choice(OPENINGS)).input_ids  # type: ignore[no-any-return]
    # The user's turn is left open, so the model finishes the request and then answers it.
    turn = {"role": "user", "content": chance.choice(REQUESTS) + _HERE}
    start = tokenizer.apply_chat_template([turn], tokenize=False).partition(_HERE)[0]
    return tokenizer(start, add_special_tokens=False).input_ids  # type: ignore[no-any-return]


def for_encoder(written: Sequence[str]) -> list[str]:
    """Sentences and paragraphs, and from a third of the texts long passages: an encoder that has
    trained on short ones alone is far worse at its later positions."""
    joined = len(written) // 3
    lines = "\n".join(written[joined:]).splitlines()
    texts = [
        text
        for index, line in enumerate(lines)
        for text in (_SENTENCE_END.split(line) if index % 4 else [line])
    ]
    rest, counts = iter(written[:joined]), itertools.cycle(_TEXTS_IN_A_PASSAGE)
    while passage := list(itertools.islice(rest, next(counts))):
        texts.append(" ".join(word for text in passage for word in text.split()))
    return [text for text in map(str.strip, texts) if len(text) >= _LEAST_SENTENCE]


class Writer:
    """It writes for itself, in tokens, or else sentences for another model."""

    def __init__(self, model: Any, tokenizer: Any, context: int, is_for_itself: bool) -> None:
        self._model, self._tokenizer = model, tokenizer
        self._context, self._is_for_itself = context, is_for_itself

    def _round(
        self, count: int, seed: int, device: torch.device, progress: Progress
    ) -> Sequence[dict[str, Any]]:
        chance, tokenizer = random.Random(seed), self._tokenizer
        openings = [_opening(tokenizer, self._is_for_itself, chance) for _ in range(count)]
        tokens = write_text(self._model, device, count, self._context, seed, progress, openings)
        if self._is_for_itself:
            return [{"input_ids": row} for row in tokens.tolist()]
        written = tokenizer.batch_decode(tokens, skip_special_tokens=True)
        return [{"text": text} for text in for_encoder(written)]

    def fill(
        self, folder: Path, budget: Budget, least: int, seed: int, team: Team, progress: Progress
    ) -> None:
        """With JSON Lines: its share of the budget, but `least` tokens. A second call goes on where
        the first stopped."""
        folder.mkdir(exist_ok=True)
        clock, done = folder / f".seconds-{team.rank}", folder / ".done"
        if done.exists():
            return
        budget = budget.part(_TIME_SHARE if budget.is_time else _COUNT_SHARE)
        count = sequences_at_once(self._model, self._context, fastest_type(team.device))
        if not budget.is_time:
            count = min(count, -(-int(max(budget.amount, least)) // self._context))
        seconds = read_json(clock)["seconds"] if clock.exists() else 0.0

        def share(rounds: float, start: float) -> float:
            tokens = rounds * count * self._context
            return min(budget.spent(tokens, seconds + time.monotonic() - start), tokens / least)

        def reporter(index: int, start: float) -> Callable[[str, float], None]:
            return lambda _, part: progress("writing text", min(share(index + part, start), 0.99))

        for index in itertools.count(team.rank, team.size):
            path, start = folder / f"{index:06}.jsonl", time.monotonic()
            if path.exists():
                continue
            if share(index, start) >= 1:
                break
            rows = self._round(count, seed << 24 | index, team.device, reporter(index, start))
            draft = folder / f".draft-{team.rank}"
            draft.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
            sync(draft)
            draft.rename(path)
            write_json(draft, {"seconds": (seconds := seconds + time.monotonic() - start)})
            draft.rename(clock)
        team.wait()
        done.touch()
