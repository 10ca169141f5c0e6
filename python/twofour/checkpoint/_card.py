"""The model card: what twofour did to a model, and how to load the result.

Our part stands between two marks, and each command adds a line to it. The original card stays
below, for its licence and credits.
"""

import re
from pathlib import Path

from twofour._base.text import printable
from twofour.checkpoint._hub import HubModel, is_hub_name
from twofour.checkpoint._locate import Model, with_hub_options
from twofour.checkpoint._manifest import MANIFEST

CARD = "README.md"
_START, _END = "<!-- twofour -->", "<!-- /twofour -->"
_ORIGINAL = "# The original model's card\n\nIts figures and code are for the dense model.\n\n"
_FRONT_MATTER = re.compile(r"---\n(.*?\n)---\n", re.DOTALL)
# The Hub would show the dense model's scores, and code that cannot load this one.
_OUTDATED_FIELDS = re.compile(r"^(?:model-index|library_name):.*\n(?:[ \t-].*\n|\n)*", re.MULTILINE)

_COMPRESSED = """\
Its weights are compressed, so load it with twofour (`pip install 'twofour[torch]'`):

```python
import twofour

model = twofour.load("path/or/name/of/this/model"{skeleton})
```

`twofour export` makes a plain checkpoint of it."""
_ONNX = """\
It needs twofour's operators in ONNX Runtime (`pip install 'twofour[onnx]'`):

```python
import onnxruntime, twofour

options = onnxruntime.SessionOptions()
options.register_custom_ops_library(twofour.plugin("onnxruntime"))
session = onnxruntime.InferenceSession("model.onnx", options)
```"""
_PLAIN = (
    "It is a plain checkpoint with the zeros in place. `twofour compress` makes it small and fast."
)


def quoted(name: object) -> str:
    """Text that Markdown leaves alone."""
    return "`" + printable(str(name)).replace("`", "'").replace("<!--", "<!-") + "`"


def public_name(model: Model) -> str:
    """Without the folders of this machine: a card gets published."""
    model = with_hub_options(model)
    if isinstance(model, HubModel) and is_hub_name(model.name):
        return quoted(model) + (f" at {quoted(model.revision)}" if model.revision else "")
    return quoted(Path(str(model)).name or "a local model")


def add_to_card(folder: Path, step: str) -> None:
    """Starts our part of the card in `folder` if need be, and adds `step` to it."""
    path, is_compressed = folder / CARD, (folder / MANIFEST).exists()
    text = path.read_text("utf-8-sig", errors="replace") if path.is_file() else ""
    front = _FRONT_MATTER.match(text)
    fields = _OUTDATED_FIELDS.sub("", front[1]) if front else ""
    is_onnx = (folder / "model.onnx").exists()
    fields += f"library_name: {'twofour' if is_compressed or is_onnx else 'transformers'}\n"
    text = text[front.end() if front else 0 :].lstrip()
    if text.startswith(_START) and _END in text:
        ours, _, original = text.partition(_END)
        steps = re.findall(r"^- (.*)", ours, re.MULTILINE)
    else:
        steps, original = [], text and _ORIGINAL + text
    skeleton = "" if (folder / "config.json").exists() else ", model=YourModule()"
    paragraphs = [
        f"---\n{fields}---",
        f"{_START}\n# A 2:4 sparse model",
        "\n".join(f"- {line}" for line in [*steps, step]),
        _COMPRESSED.format(skeleton=skeleton) if is_compressed else _ONNX if is_onnx else _PLAIN,
        _END,
        original.strip(),
    ]
    draft = folder / f".{CARD}"
    draft.write_text("\n\n".join(paragraphs).rstrip() + "\n", encoding="utf-8")
    draft.replace(path)
