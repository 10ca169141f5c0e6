"""An encoder as the exporter wants it: named tensors in, and named tensors out."""

import inspect
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import nn

from twofour._base.text import cause
from twofour.checkpoint._files import read_json
from twofour.torch._data.tasks import Task, choose_context, medium_of, task_of
from twofour.torch._models.load import POOLING
from twofour.torch._models.sentences import sentence_model

Inputs = dict[str, torch.Tensor]

_OPSET = 18
_TEXT = (
    "The river rises in the hills to the north, and runs for two hundred miles before it reaches "
    "the sea. For most of the year it is slow and shallow, but in the spring it floods the fields. "
)
# In these, every token sees every other that is not padding.
_MASK_ONLY_PADDING = (
    "bert",
    "camembert",
    "distilbert",
    "electra",
    "mpnet",
    "roberta",
    "xlm-roberta",
)


def _tokenizer(folder: Path) -> Any:
    import transformers

    if not any(folder.glob("tokenizer*.json")):
        return None
    return transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)


def _later_modules(folder: Path) -> list[nn.Module]:
    """Those of sentence-transformers that make one vector of a text. None if they leave a prompt
    out, since the graph is not told where that ends."""
    if not (folder / POOLING).is_file() or not (folder / "modules.json").is_file():
        return []
    if not read_json(folder / POOLING).get("include_prompt", True):
        return []
    from sentence_transformers import SentenceTransformer

    return list(sentence_model(SentenceTransformer, folder).float())[1:]


class Encoder(nn.Module):
    def __init__(self, model: Any, folder: Path) -> None:
        super().__init__()
        if task_of(model) in (Task.CONTINUE_TEXT, Task.TRANSDUCE) or medium_of(model) == "audio":
            raise ValueError(
                f"{type(model).__name__} is not an encoder of text or images, which is what goes "
                "to ONNX. A language model goes to llama.cpp: see `twofour plugin ggml`"
            )
        self.model, self.reads_text = model, medium_of(model) == "text"
        self._tokenizer = _tokenizer(folder) if self.reads_text else None
        self.pooling = nn.Sequential(*_later_modules(folder) if self.reads_text else ())
        has_types = getattr(model.config, "type_vocab_size", 0) > 1 and (
            "token_type_ids" in inspect.signature(model.forward).parameters
        )
        text = ["input_ids", "attention_mask", *["token_type_ids"] * has_types]
        self.input_names = text if self.reads_text else ["pixel_values"]
        self.eval()

    @property
    def masks_only_padding(self) -> bool:
        config = self.model.config
        return config.model_type in _MASK_ONLY_PADDING and not getattr(config, "is_decoder", False)

    @property
    def longest(self) -> int:
        return choose_context(self.model, None)

    def results(self, inputs: Inputs) -> Inputs:
        outputs = {name: one for name, one in self.model(**inputs).items() if torch.is_tensor(one)}
        if not self.pooling:
            return outputs
        states = outputs["last_hidden_state"]
        features = {"token_embeddings": states, "attention_mask": inputs["attention_mask"]}
        return {
            "last_hidden_state": states,
            "sentence_embedding": self.pooling(features)["sentence_embedding"],
        }

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(self.results(dict(zip(self.input_names, inputs, strict=True))).values())

    def example(self, batch: int, length: int, pads: bool = False) -> Inputs:
        """Real text where there is a tokenizer, since what is rounded depends on it."""
        config, random = self.model.config, torch.Generator().manual_seed(0)
        if not self.reads_text:
            size = getattr(config, "image_size", 224)
            shape = (
                getattr(config, "num_channels", 3),
                *([size] * 2 if isinstance(size, int) else size),
            )
            return {"pixel_values": torch.randn(batch, *shape, generator=random)}
        length = min(length, self.longest)
        ids = torch.randint(config.vocab_size, (batch, length), generator=random)
        if self._tokenizer is not None:
            words = (_TEXT * (length + batch)).split()
            texts = [" ".join(words[3 * row :][:length]) for row in range(batch)]
            ids = torch.tensor(self._tokenizer(texts, truncation=True, max_length=length).input_ids)
        ends = length - pads * torch.arange(batch)[:, None] * length // (batch + 1)
        mask = (torch.arange(length) < ends).long()
        given = [
            ids.where(mask == 1, config.pad_token_id or 0),
            mask,
            (mask.cumsum(1) > length // 2).long(),
        ]
        return dict(zip(self.input_names, given, strict=False))

    def to_onnx(self) -> Any:
        """With dense weights."""
        example = self.example(2, 7, pads=True)
        axes = {0: "batch", 1: "length"} if self.reads_text else {0: "batch"}
        with torch.no_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of the exporter's own workings
            try:
                program = torch.onnx.export(
                    self,
                    tuple(example.values()),
                    input_names=self.input_names,
                    output_names=list(self.results(example)),
                    opset_version=_OPSET,
                    dynamo=True,
                    dynamic_shapes=(tuple(axes for _ in example),),
                    verbose=False,
                )
            except torch.onnx.OnnxExporterError as error:
                reason = cause(error.__cause__ or error)
                raise ValueError(
                    f"PyTorch cannot export {type(self.model).__name__}: {reason}"
                ) from None
        assert program is not None
        return program.model
