"""ONNX graphs with 2:4 layers, for the operator library in hosts/onnxruntime."""

import importlib.util

for _name in ("onnx", "onnx_ir", "onnxruntime"):
    if importlib.util.find_spec(_name) is None:
        raise ModuleNotFoundError(f"this needs {_name}: pip install 'twofour[onnx]'", name=_name)
