"""What a model is for, which decides the inputs that it gets and how it is scored."""

import enum
import math
from typing import Any

from torch import nn

USUAL_CONTEXT, _LEARNT_CONTEXT = 512, 2048


class Task(enum.Enum):
    CONTINUE_TEXT = "causal language model"
    TRANSDUCE = "encoder-decoder"  # of text, sound or images
    FILL_MASK = "masked language model"
    CLASSIFY = "classifier"  # of a whole input, or of each position
    TAG = "tagger"  # where most positions have nothing to find
    RANK = "ranker"  # or anything else that gives one number
    ANSWER = "question answerer"
    EMBED = "embedder"


def is_causal(model: Any) -> bool:
    can_generate = hasattr(model, "can_generate") and model.can_generate()
    return (
        can_generate
        and model.main_input_name == "input_ids"
        and not model.config.is_encoder_decoder
    )


def task_of(model: Any) -> Task:
    head = type(model).__name__.rpartition("For")[2]
    if is_causal(model):
        return Task.CONTINUE_TEXT
    if model.config.is_encoder_decoder and model.can_generate():
        return Task.TRANSDUCE
    if head.endswith("Classification") and model.config.num_labels == 1:
        return Task.RANK
    if head in ("CTC", "ObjectDetection") or (
        head == "TokenClassification" and background(model) is not None
    ):
        return Task.TAG
    if head.endswith(("Classification", "Segmentation")):
        return Task.CLASSIFY
    return {"MaskedLM": Task.FILL_MASK, "QuestionAnswering": Task.ANSWER}.get(head, Task.EMBED)


def background(model: Any) -> int | None:
    """A tagger's class for "nothing here"."""
    config = model.config
    if type(model).__name__.endswith("CTC"):
        return config.pad_token_id  # type: ignore[no-any-return]
    if type(model).__name__.endswith("ObjectDetection"):
        return config.num_labels  # type: ignore[no-any-return]
    return next((index for index, name in config.id2label.items() if name == "O"), None)


def classifies_text(model: Any) -> bool:
    return type(model).__name__.endswith("ForSequenceClassification")


def medium_of(model: Any) -> str:
    """ "text", "images" or "audio"."""
    media = {
        "input_ids": "text",
        "pixel_values": "images",
        "input_features": "audio",
        "input_values": "audio",
    }
    if model.main_input_name not in media:
        raise ValueError(
            f"this model takes {model.main_input_name}, which twofour cannot make from files: "
            "pass your own batches to twofour.torch.prune, or use --method magnitude"
        )
    return media[model.main_input_name]


def _has_learnt_positions(model: Any, count: float) -> bool:
    """OPT's table has two rows to spare."""
    tables = (module for module in model.modules() if isinstance(module, nn.Embedding))
    return any(
        count <= table.num_embeddings <= count + 2 and table is not model.get_input_embeddings()
        for table in tables
    )


def choose_context(model: Any, context: int | None, default: int | None = None) -> int:
    """Each learnt position is an input of its own. Pruning spoils those that calibration does not
    reach, and a language model gets to them on any long text."""
    limit = getattr(model.config.get_text_config(), "max_position_embeddings", None) or math.inf
    if default is None:
        is_learnt = is_causal(model) and _has_learnt_positions(model, limit)
        default = _LEARNT_CONTEXT if is_learnt else USUAL_CONTEXT
    # RoBERTa and its relatives number their positions from past the padding token.
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    if (padding := getattr(table, "padding_idx", None)) is not None:
        limit -= padding + 1
    if context is not None and not 4 <= context <= limit:
        raise ValueError(f"the context is {context}, but this model takes 4 to {limit} tokens")
    return context or int(min(default, limit))


def default_tokens(model: Any) -> int:
    """A wide model has larger Hessians to fill."""
    width = getattr(model.config.get_text_config(), "hidden_size", 0)
    return min(2**17, max(2**15, 32 * width))
