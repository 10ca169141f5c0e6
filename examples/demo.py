"""Prunes a text classifier from the Hub, and times it in ONNX Runtime beside dense int8."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path
from pydoc_data.topics import topics

import twofour

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def run(*arguments: str | Path) -> None:
    print("\n$ twofour", *(getattr(one, "name", one) for one in arguments), flush=True)
    subprocess.run([sys.executable, "-m", "twofour", *arguments], check=True)


def sentences() -> list[str]:
    """Of the language reference that comes with Python, so that there is no data to fetch."""
    paragraphs = (" ".join(one.split()) for text in topics.values() for one in text.split("\n\n"))
    found = (one for text in paragraphs for one in re.split(r"(?<=\.) ", text))
    return list(dict.fromkeys(one for one in found if re.fullmatch(r"[A-Z][^=|*]{30,250}\.", one)))


def main() -> None:
    try:
        twofour.checkpoint.inspect(MODEL)
    except OSError as error:
        print(f"No network, it seems: {error}\nBenchmarking generated weights instead.")
        run("bench")
        return

    with tempfile.TemporaryDirectory() as scratch:
        text, small, served = (Path(scratch, name) for name in ("text.txt", "small", "served"))
        text.write_text("\n".join(sentences()), encoding="utf-8")
        run(
            "prune",
            MODEL,
            "-o",
            small,
            "--quantize",
            "int8",
            "--calibration",
            text,
            "--epochs",
            "1",
        )
        run("export", small, "-o", served, "--format", "onnx")
    print(
        "\nThis was a quick pruning. For the README's quality, add --recover and text like yours."
    )


if __name__ == "__main__":
    main()
