"""llama.cpp's programs, with and without the plug-in."""

import mmap
import os
import re
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple


class Output(NamedTuple):
    printed: str
    logged: str
    resident_bytes: int  # the median over the run; the peak is the whole file, which is read ahead

    def figure(self, label: str) -> float:
        """The number that follows a pattern."""
        if not (found := re.search(rf"{label}\s*(-?[\d.]+)", self.printed + self.logged)):
            raise LookupError(f"no {label} in:\n{self.logged[-2000:]}")
        return float(found[1])


class Programs(NamedTuple):
    folder: Path
    plugin: str | None = None

    @property
    def stock(self) -> "Programs":
        return Programs(self.folder)

    @property
    def environment(self) -> dict[str, str]:
        others = {key: value for key, value in os.environ.items() if key != "GGML_BACKEND_PATH"}
        return others | ({"GGML_BACKEND_PATH": self.plugin} if self.plugin else {})

    def command(self, name: str, *arguments: object) -> list[str]:
        # Most builds look at GGML_BACKEND_PATH only once an option names a buffer type.
        wakes = ("-ot", "none=CPU") if self.plugin and name != "bench" else ()
        return list(map(str, (self.folder / f"llama-{name}", *arguments, *wakes)))

    def run(self, name: str, *arguments: object) -> Output:
        pages = [0]
        with subprocess.Popen(
            self.command(name, *arguments),
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            errors="replace",
        ) as process:
            while True:
                try:
                    printed, logged = process.communicate(timeout=0.2)
                    break
                except subprocess.TimeoutExpired:
                    pages.append(int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]))
        if process.returncode:
            raise OSError(f"llama-{name} failed:\n{logged[-2000:]}")
        return Output(printed, logged, mmap.PAGESIZE * statistics.median_high(pages))

    def quantized(self, source: Path, kind: str, *options: str) -> Path:
        """Beside `source`, where it stays for the next run."""
        if not (path := source.with_suffix(f".{kind}.gguf")).exists():
            self.stock.run("quantize", *options, source, part := path.with_suffix(".part"), kind)
            part.rename(path)
        return path

    def divergence(self, model: Path, text: Path, *options: object) -> Output:
        """From the same program without the plug-in. Its figure is DIVERGENCE."""
        with tempfile.TemporaryDirectory() as folder:
            common = "-m", model, "-f", text, "--kl-divergence-base", f"{folder}/logits", *options
            self.stock.run("perplexity", *common)
            return self.run("perplexity", *common, "--kl-divergence")


DIVERGENCE = r"Mean\s+KLD:"
