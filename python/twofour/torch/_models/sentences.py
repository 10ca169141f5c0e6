"""Models of sentence-transformers, around weights that it cannot read itself."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from twofour.checkpoint._files import write_tensors
from twofour.checkpoint._locate import side_files


def is_sentence_class(model_class: Any) -> bool:
    return any(
        one.__module__.startswith("sentence_transformers")
        for one in getattr(model_class, "__mro__", ())
    )


@contextlib.contextmanager
def _without_warnings() -> Iterator[None]:
    import transformers

    logging: Any = transformers.logging
    before = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(before)


def sentence_model(model_class: Any, folder: Path, inner: Any = None) -> Any:
    """With the folder's modules, prompts and tokenizer, and `inner` as its transformers model. The
    library builds one only from files, so it gets these with no weights, and draws some that go."""
    with tempfile.TemporaryDirectory() as scratch, _without_warnings():
        for name in side_files(folder):
            Path(scratch, name).parent.mkdir(exist_ok=True)
            Path(scratch, name).symlink_to((folder / name).absolute())
        write_tensors(Path(scratch, "model.safetensors"), {})
        model = model_class(scratch, device="cpu")
    if inner is not None:
        model[0].model = inner
    return model
