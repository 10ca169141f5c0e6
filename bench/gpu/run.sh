#!/usr/bin/env bash
# run.sh [--emulate] [STAGE...]: tests, tunes and times the CUDA back end on this machine's GPU. The
# stages are build, test, sweep, time, sanitize and python; with none named it runs them all. It
# needs no network, and stops each stage after nine minutes. Logs go to $OUT, or to build/gpu.
#
# It needs nvcc 13, CMake, and GoogleTest: installed, or with its sources copied to
# build/googletest. cuSPARSELt is taken from $CUSPARSELT_ROOT, or else from the copy that comes with
# PyTorch. The python stage needs nanobind, pytest and the dependencies of twofour[torch].
#
# --emulate rehearses it on an emulated H100, with tiny layers. That changes no source.
#
# On a machine with an AMD GPU and no NVIDIA one, amd.sh takes over.
set -euo pipefail
cd "$(dirname "$0")/../.."
if [[ -e /dev/kfd && ! -e /dev/nvidiactl && ${1:-} != --* ]]; then exec bench/gpu/amd.sh "$@"; fi
build=build/gpu
logs=${OUT:-$build}
tests=$build/tests/cuda
driver=
stages=(build test sweep time sanitize python)
if [[ ${1:-} == --emulate ]]; then
  export EMULATE=ON
  shift
fi

on_gpu() {
  if [[ -z ${EMULATE:-} ]]; then
    "$@"
  else
    LD_PRELOAD=${driver:+$driver:}$PWD/$build/emulator/libtwofour-emulator.so TWOFOUR_EMULATOR_DEVICE=sm_90 \
      TWOFOUR_EMULATOR_SMS=8 OMP_WAIT_POLICY=passive "$@"
  fi
}

build_targets() {
  cmake --build $build --parallel "$(nproc)" --target "$@"
}

stage_build() {
  local bundled gtest=$PWD/build/googletest
  [[ -d $gtest ]] || gtest=
  bundled=$(python3 -c 'import nvidia.cusparselt as lt; print(lt.__path__[0])' 2> /dev/null || true)
  cmake -S . -B $build -DTWOFOUR_PYTHON=OFF -DTWOFOUR_TESTS=ON -DTWOFOUR_TEST_ON_GPU=ON \
    -DTWOFOUR_EMULATOR="${EMULATE:-OFF}" -DTWOFOUR_CUDA=ON -DTWOFOUR_GTEST_SOURCE="$gtest" \
    -DTWOFOUR_CUDA_ARCHITECTURES="$([[ -n ${EMULATE:-} ]] && echo 90 || echo native)" \
    -DTWOFOUR_CUSPARSELT_ROOT="${CUSPARSELT_ROOT:-$bundled}"
  build_targets cuda_programs ${EMULATE:+twofour_emulator}
}

stage_test() {
  on_gpu ctest --test-dir $build --label-regex cuda --no-tests=error --output-on-failure --parallel 4
}

# The new rows replace those of the same kernels, and the time stage then has them.
stage_sweep() {
  local table=src/cuda/timings.inc
  on_gpu $tests/bench/gpu_sweep > "$logs/rows.inc"
  { grep '^//' $table; { cat "$logs/rows.inc"; grep -v '^//' $table || true; } |
      sort --stable --unique --version-sort --field-separator=, --key=1,2; } > "$logs/timings.inc"
  [[ -n ${EMULATE:-} ]] || cp "$logs/timings.inc" $table
  build_targets cuda_programs
}

stage_time() {
  local type
  for type in f16 i8 e4m3; do on_gpu $tests/bench/gpu_benchmark $type; done
}

# Every kernel under each tool. The grid's thousands of launches would add only time.
stage_sanitize() {
  local tool
  [[ -z ${EMULATE:-} ]] || { echo "Skipped: compute-sanitizer needs a GPU."; return; }
  for tool in memcheck racecheck synccheck; do
    compute-sanitizer --tool $tool --error-exitcode 1 --report-api-errors no \
      $tests/cuda_test --gtest_filter='*Rows.*:*Mapped.*:Tiles.*:Convert.Gives*:Graphs.*' ||
      (($? == 77))  # every GPU skips the kernels of some other
  done
}

stage_python() {
  cmake -B $build -DTWOFOUR_PYTHON=ON -DPython_EXECUTABLE="$(command -v python3)"
  build_targets python_modules _cuda_stub
  local overhead=(bench/gpu/overhead.py)
  if [[ -n ${EMULATE:-} ]]; then
    # PyTorch wants a driver too, and its own kernels replaced.
    cc -shared -fPIC -Wl,-soname,libcuda.so.1 tests/python/cuda_backend/driver.c -o $build/libcuda.so.1
    driver=$PWD/$build/libcuda.so.1
    overhead=(-c 'from cuda_backend import stand_in; stand_in.install(); import overhead; overhead.main(1, 1)')
  fi
  export PYTHONPATH=python:tests/python:bench/gpu
  on_gpu python3 -m pytest --noconftest tests/python/cuda_backend/on_device.py
  on_gpu python3 "${overhead[@]}"
}

if [[ ${1:-} == --stage ]]; then
  "stage_$2"
  exit
fi

(($#)) || set -- "${stages[@]}"
for stage in "$@"; do
  declare -F "stage_$stage" > /dev/null || { echo "There is no stage '$stage': choose from ${stages[*]}." >&2; exit 2; }
done
[[ -n ${EMULATE:-} ]] || nvidia-smi -L 2> /dev/null ||
  { echo "This needs an NVIDIA GPU and its driver. Without one, give it --emulate." >&2; exit 1; }

# A stage that fails should not cost the figures of the later ones.
mkdir -p "$logs"
failed=()
for stage in "$@"; do
  if ! timeout 540 bench/gpu/run.sh --stage "$stage" 2>&1 | tee "$logs/$stage.log"; then
    failed+=("$stage")
    [[ $stage != build ]] || break
  fi
done
((${#failed[@]} == 0)) || { echo "Failed: ${failed[*]}" >&2; exit 1; }
