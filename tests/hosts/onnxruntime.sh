#!/usr/bin/env bash
# onnxruntime.sh FOLDER: installs the oldest ONNX Runtime that the manual names into FOLDER, checks
# our declarations against its header, and has a C++ program give what Python gets from the newest.
set -euo pipefail
runtime=$(realpath -m "$1")
cd "$(dirname "$0")/../.."
[[ -e $runtime/lib/libonnxruntime.so ]] ||
  micromamba create --yes --quiet -p "$runtime" -c conda-forge --override-channels 'onnxruntime-cpp=1.20.1=*cpu'

compile=("${CXX:-c++}" -std=c++20 -isystem "$runtime/include/onnxruntime/core/session")
"${compile[@]}" -fsyntax-only tests/hosts/onnxruntime_abi.cpp
"${compile[@]}" examples/onnx_encoder.cpp -o "$runtime/example" -L "$runtime/lib" -lonnxruntime \
  -Wl,-rpath,"$runtime/lib"

"$runtime/example" "$(twofour plugin onnxruntime)" tests/data/onnx-v1/model.onnx 5 17 3 42 |
  PYTHONPATH=tests/python python -c '
import sys, numpy as np
from onnx_runtime import graphs

ids = np.array([[5, 17, 3, 42]])
inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
expected = graphs.session("tests/data/onnx-v1/model.onnx").run(None, inputs)[-1]
np.testing.assert_allclose(np.loadtxt(sys.stdin), expected.ravel(), atol=1e-5)
print("C++ runs the stored model.")'
