#!/usr/bin/env bash
# amd.sh [STAGE...]: tests the HIP back end on this machine's MI300 or MI325, and times it beside
# hipBLASLt and hipSPARSELt. The stages are build, test and time; with none named it runs them all.
#
# It needs ROCm 6 or later, clang 19 or later with its lld and llvm-objdump, CMake and GoogleTest;
# and nanobind, with the dependencies of twofour[torch] and PyTorch's ROCm build.
set -euo pipefail
cd "$(dirname "$0")/../.."
build=build/amd

stage_build() {
  cmake -S . -B $build -DTWOFOUR_CUDA=OFF -DTWOFOUR_EMULATOR=OFF -DTWOFOUR_HIP=ON \
    -DTWOFOUR_TESTS=ON -DTWOFOUR_TEST_ON_AMD_GPU=ON \
    -DTWOFOUR_PYTHON=ON -DPython_EXECUTABLE="$(command -v python3)"
  cmake --build $build --parallel "$(nproc)" --target hip_programs python_modules _hip_stub
}

stage_test() {
  ctest --test-dir $build --label-regex '^hip$' --no-tests=error --output-on-failure
}

stage_time() {
  PYTHONPATH=python python3 bench/gpu/through_pytorch.py
}

(($#)) || set -- build test time
for stage in "$@"; do
  declare -F "stage_$stage" > /dev/null ||
    { echo "There is no stage '$stage': choose from build test time." >&2; exit 2; }
done
[[ -e /dev/kfd ]] || { echo "This needs an AMD GPU and its driver." >&2; exit 1; }
for stage in "$@"; do "stage_$stage"; done
