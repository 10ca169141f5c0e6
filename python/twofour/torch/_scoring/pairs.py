"""Scores an embedder or a cross-encoder on pairs of texts that people have rated."""

import math
from typing import Any

import torch
from torch.nn import functional

from twofour.checkpoint._files import read_json
from twofour.checkpoint._locate import Model
from twofour.checkpoint._source import CONFIG, open_source
from twofour.torch._data.data import Data
from twofour.torch._models.load import load
from twofour.torch._models.served import served_folder
from twofour.torch._running.weights import Progress
from twofour.torch._scoring.measures import neighbours_kept, spearman
from twofour.torch._scoring.score import Score

_MOST_PAIRS = 100_000
_AT_ONCE = 256  # between one report of progress and the next


def _rated_pairs(data: Data) -> tuple[list[tuple[str, ...]], torch.Tensor]:
    pairs, ratings = list[tuple[str, ...]](), list[float]()
    for record in data.records():
        if len(record.texts) != 2 or not all(record.texts):
            raise ValueError(
                f"{record.where} is not a pair of texts: name two columns with --column"
            )
        try:
            rating = float((record.label or "").replace(",", "."))
        except ValueError:
            rating = math.nan
        if not math.isfinite(rating):
            raise ValueError(f'{record.where} has no number under "score" or "label"')
        if len(pairs) == _MOST_PAIRS:
            raise ValueError(f"{data} is past the limit of {_MOST_PAIRS:,} pairs")
        pairs.append(record.texts)
        ratings.append(rating)
    if len(set(ratings)) < 2:
        raise ValueError(f"all the pairs of {data} have the same score, so they have no order")
    return pairs, torch.tensor(ratings)


def _open(model: Model, quantize_inputs: bool, device: torch.device) -> Any:
    try:
        from sentence_transformers import CrossEncoder, SentenceTransformer
    except ModuleNotFoundError:
        raise ModuleNotFoundError("--pairs needs: pip install sentence-transformers") from None

    source = None if (folder := served_folder(model)) else open_source(model)
    if (folder := source.folder if source else folder) is None:
        raise ValueError(f"{model} is a lone file, with no tokenizer")
    names = read_json(folder / CONFIG).get("architectures") or [""]
    model_class: Any = (
        CrossEncoder if names[0].endswith("ForSequenceClassification") else SentenceTransformer
    )
    if source and source.manifest is None and not quantize_inputs:
        loaded = model_class(str(folder), device="cpu")
    else:
        loaded = load(model, model_class=model_class, quantize_inputs=quantize_inputs)
    if model_class is CrossEncoder and loaded.num_labels != 1:
        raise ValueError(f"{model} gives classes, not one number: use --labelled")
    if device.type == "cpu":
        return loaded
    if source is None:
        raise ValueError("an ONNX model runs on the CPU")
    return loaded.to(device, torch.float16)


def score_pairs(
    names: list[Model],
    data: Data,
    quantize_inputs: bool,
    device: torch.device,
    progress: Progress | None,
) -> Score:
    """Of the first model, and of a second as its reference."""
    pairs, ratings = _rated_pairs(data)
    models = [_open(name, quantize_inputs and not i, device) for i, name in enumerate(names)]
    if len({hasattr(model, "encode") for model in models}) > 1:
        raise ValueError("the reference is another kind of model: one embeds, and the other ranks")
    embeds = hasattr(models[0], "encode")
    places = {
        text: i for i, text in enumerate(dict.fromkeys(text for pair in pairs for text in pair))
    }
    inputs: list[Any] = list(places) if embeds else pairs

    parts: list[list[torch.Tensor]] = [[] for _ in models]
    for at in range(0, len(inputs), _AT_ONCE):
        if progress:
            progress("scoring", at / len(inputs))
        for model, done in zip(models, parts, strict=True):
            run = model.encode if embeds else model.predict
            done.append(
                run(inputs[at : at + _AT_ONCE], convert_to_tensor=True, show_progress_bar=False)
                .float()
                .cpu()
            )
    outputs = scores = [torch.cat(done) for done in parts]
    if not all(one.isfinite().all() for one in outputs):
        raise ValueError("the model's output is NaN or infinite")
    if embeds:
        first, second = torch.tensor([[places[text] for text in pair] for pair in pairs]).T
        scores = [functional.cosine_similarity(one[first], one[second]) for one in outputs]

    figures: dict[str, float | None] = {"spearman": spearman(scores[0], ratings)}
    if len(models) == 2:
        figures["reference_spearman"] = spearman(scores[1], ratings)
        figures["rank_correlation"] = spearman(*scores)
    if len(models) == 2 and embeds:
        figures["neighbours"] = neighbours_kept(*outputs)
        if outputs[0].shape == outputs[1].shape:
            figures["similarity"] = (
                functional.cosine_similarity(outputs[0], outputs[1]).mean().item()
            )
    return Score(len(pairs), **figures)
