#!/usr/bin/env bash
# clang-tidy.sh BUILD_DIR JOBS [FILE...]: checks those files, or all the C, C++, CUDA and HIP that
# git tracks.
set -euo pipefail
export build=$1
jobs=$2
shift 2

setting() { sed -n "s/^$1:[A-Z]*=//p" "$build/CMakeCache.txt"; }
cuda=$(setting CUDAToolkit_BIN_DIR)/..
cutlass=$(setting TWOFOUR_CUTLASS_INCLUDE)
export cuda cutlass

check() {
  local file=$1
  if grep -qF "\"$PWD/$file\"" "$build/compile_commands.json"; then
    exec clang-tidy --quiet -p "$build" --extra-arg=-Wno-error "$file"
  fi

  # Examples, CUDA kernels and code for other targets are not in the build's database.
  local language=(-xc++ -std=c++20) folder
  [[ $file != *.c ]] || language=(-xc -std=c11)
  if [[ $file == *.hip ]]; then
    exec clang-tidy --quiet "$file" -- -xhip -std=c++20 --offload-arch=gfx942 --cuda-device-only \
      -nogpuinc -nogpulib -Iinclude -Isrc -Isrc/hip/kernels -include dialect.cuh
  fi
  local flags=(-Iinclude -Isrc -Isrc/cuda/kernels -Iemulator/include -Itests/library -Icompat/hipsparselt/include)
  for folder in "$cuda"/include{,/cccl} "$cutlass" build/peers/{conda,ggml}/include; do
    [[ ! -d $folder ]] || flags+=(-isystem "$folder")
  done
  if [[ $file == */neon*.cpp ]]; then
    flags+=(--target=aarch64-linux-gnu -march=armv8.2-a+dotprod+i8mm+bf16)
  elif ! "${CXX:-c++}" "${language[@]}" "${flags[@]}" -E "$file" &> /dev/null; then
    echo "clang-tidy skips $file: a library that it includes is not installed"
    return
  elif [[ $file == *.cu ]]; then
    language=(-xcuda -std=c++20 --cuda-host-only --cuda-path="$cuda" -nocudalib -Wno-unknown-cuda-version)
    # CUTLASS asks for nvcc's version before it offers Hopper's sparse kernels.
    [[ $file != tests/cutlass/hopper.cu ]] || flags+=(-D__CUDACC_VER_MAJOR__=13 -D__CUDACC_VER_MINOR__=0)
  fi
  exec clang-tidy --quiet "$file" -- "${language[@]}" "${flags[@]}"
}
export -f check

if (($#)); then printf '%s\n' "$@"; else git ls-files '*.c' '*.cpp' '*.cu' '*.hip'; fi |
  xargs -P "$jobs" -n 1 bash -c 'check "$1"' check
