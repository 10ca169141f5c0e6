"""What import-linter cannot see: that no module reaches up through the package's front door."""

import ast
from pathlib import Path

import twofour

PACKAGE = Path(twofour.__file__).parent


def test_modules_take_only_other_modules_from_the_top():
    modules = {path.name.partition(".")[0] for path in PACKAGE.iterdir()} | {"_cuda", "_hip"}
    nodes = [n for path in PACKAGE.rglob("*.py") for n in ast.walk(ast.parse(path.read_text()))]
    whole = {name.name for n in nodes if isinstance(n, ast.Import) for name in n.names}
    tops = [n for n in nodes if isinstance(n, ast.ImportFrom) and n.module == "twofour"]
    assert "twofour" not in whole
    assert {"_core"} <= {name.name for n in tops for name in n.names} <= modules
