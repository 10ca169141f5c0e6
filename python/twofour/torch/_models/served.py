"""A folder from `twofour export --format onnx`, called as a transformers model is."""

from pathlib import Path
from typing import Any

import torch
from torch import nn

from twofour import _core
from twofour._base.text import cause
from twofour.checkpoint._locate import Model
from twofour.checkpoint._manifest import ENTRIES

ONNX_MODEL = "model.onnx"


def served_folder(model: Model) -> Path | None:
    """The folder, if it has an ONNX model and no other weights."""
    folder = Path(str(model)).expanduser()
    has_others = any((folder / name).exists() for name in ENTRIES)
    return folder if (folder / ONNX_MODEL).is_file() and not has_others else None


class ServedModel(nn.Module):
    """It takes and gives tensors on the CPU, and has no gradients. `session` is ONNX Runtime's."""

    device, dtype = torch.device("cpu"), torch.float32

    def __init__(self, folder: Path) -> None:
        import transformers

        from twofour._hosts.onnx.sessions import open_session

        super().__init__()
        self.config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        self.session = open_session(folder / ONNX_MODEL, _core.get_num_threads())
        self._inputs = [one.name for one in self.session.get_inputs()]
        self._outputs = [one.name for one in self.session.get_outputs()]
        self.eval()

    def forward(self, first: torch.Tensor | None = None, /, **given: Any) -> Any:
        from transformers.utils.generic import ModelOutput

        from twofour._hosts.onnx.sessions import RUNTIME_ERRORS

        if first is None and (first := given.get(self._inputs[0])) is None:
            raise TypeError(f"the model needs {self._inputs[0]}")
        inputs = {self._inputs[0]: first.float() if first.is_floating_point() else first.long()}
        for name in self._inputs[1:]:
            default = torch.full_like(first, name == "attention_mask")
            inputs[name] = (default if given.get(name) is None else given[name]).long()
        if unknown := [
            name
            for name in (
                "position_ids",
                "inputs_embeds",
                "labels",
                "output_hidden_states",
                "output_attentions",
            )
            if given.get(name) is not None and given[name] is not False
        ]:
            raise TypeError(f"the ONNX model does not take {unknown[0]}")
        try:
            outputs = self.session.run(
                None, {name: t.numpy(force=True) for name, t in inputs.items()}
            )
        except RUNTIME_ERRORS as error:
            raise ValueError(cause(error)) from None
        named = zip(self._outputs, map(torch.from_numpy, outputs), strict=True)
        return ModelOutput(named)  # type: ignore[no-untyped-call]
