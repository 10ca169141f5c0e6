"""Finds the plug-ins, and builds the one that depends on its host's private headers."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

_KIT = Path(__file__).parents[1] / "_kit"  # see cmake/Kit.cmake
_PRIVATE_HEADER = "ggml/src/ggml-cpu/traits.h"


def _cache() -> Path:
    """Of this very build of twofour, whose kernels a plug-in holds a copy of."""
    digest = hashlib.sha256()
    for file in (_KIT / "libtwofour_static.a", *sorted((_KIT / "hosts/ggml").iterdir())):
        digest.update(file.read_bytes())
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return home.absolute() / "twofour" / "plugins" / digest.hexdigest()[:16]


def _cmake(*arguments: object) -> None:
    folders = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    if not (cmake := shutil.which("cmake", path=folders)):
        raise OSError("building the plug-in needs CMake: pip install 'twofour[llama]'")
    done = subprocess.run(
        [cmake, *map(str, arguments)], capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        raise OSError(f"the plug-in did not build:\n{done.stderr[:3000]}")


def _build(source: Path) -> Path:
    if not (source / _PRIVATE_HEADER).is_file():
        raise ValueError(f"{source} is not llama.cpp's source: it has no {_PRIVATE_HEADER}")
    (cache := _cache()).mkdir(parents=True, exist_ok=True)
    library = cache / f"ggml-{hashlib.sha256(bytes(source)).hexdigest()[:8]}.so"
    with tempfile.TemporaryDirectory(dir=cache) as build:
        settings = f"-DTWOFOUR_KIT={_KIT}", f"-DTWOFOUR_LLAMA_CPP={source}"
        _cmake("-S", _KIT / "hosts/ggml", "-B", build, "-DCMAKE_BUILD_TYPE=Release", *settings)
        _cmake("--build", build, "--parallel", os.cpu_count() or 1)
        Path(build, "libtwofour-ggml.so").replace(library)  # a running server keeps the old file
    return library


def plugin(host: str, *, source: str | os.PathLike[str] | None = None) -> str:
    """The path of the shared library that `host` loads: "onnxruntime" or "ggml". For the latter, a
    `source` tree of llama.cpp builds it, and without one the latest build is meant."""
    if host not in ("ggml", "onnxruntime"):
        raise ValueError(f"there is no plug-in for {host!r}; choose 'ggml' or 'onnxruntime'")
    if sys.platform != "linux":
        raise OSError("the plug-ins run only on Linux")
    if host == "onnxruntime":
        if source is not None:
            raise ValueError("the plug-in for ONNX Runtime comes built, and takes no source")
        return str(_KIT.with_name("libtwofour-onnxruntime.so"))
    if source is not None:
        return str(_build(Path(source).resolve()))
    if not (built := list(_cache().glob("ggml-*.so"))):
        raise FileNotFoundError(
            "this twofour has not built the plug-in yet. Run `twofour plugin ggml --source "
            "LLAMA_CPP` once, with the source of your llama.cpp"
        )
    return str(max(built, key=lambda library: library.stat().st_mtime_ns))
