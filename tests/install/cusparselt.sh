#!/usr/bin/env bash
# cusparselt.sh BUILD_DIR
# Installs a finished build (one without sanitizers) to a temporary prefix, builds cuSPARSELt
# programs against it, runs them in the emulator, and checks that it shadows no real cuSPARSELt.
set -euo pipefail
unset PKG_CONFIG_PATH  # it would put an older install ahead of this one

build=${1:?usage: cusparselt.sh BUILD_DIR}
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
fail() { echo "$1" >&2; exit 1; }

nvcc=$(sed -n 's/^CUDAToolkit_NVCC_EXECUTABLE:[A-Z]*=//p' "$build/CMakeCache.txt")
if [[ ! -x $nvcc || ! -e $build/compat/cusparselt/twofour-cusparselt.pc ||
  ! -e $build/emulator/twofour-emulator.pc ]]; then
  echo "Skipped the installed cuSPARSELt package: it needs nvcc, the CUDA back end and the emulator."
  exit 0
fi

cmake --install "$build" --prefix "$work/before-the-move" > /dev/null
mv "$work/before-the-move" "$work/prefix"
cd "$work"
PKG_CONFIG_LIBDIR=$(dirname "$(find "$work/prefix" -name twofour-cusparselt.pc)")
export PKG_CONFIG_LIBDIR
[[ -z $(find prefix -name 'libcusparse*' -o -path '*/include/cusparse*') ]] ||
  fail "A file is installed where NVIDIA has one."
exports=$(nm -D --defined-only "$PKG_CONFIG_LIBDIR/../libtwofour-cusparselt.so" | wc -l)
((exports == 31)) || fail "The library exports $exports names, not NVIDIA's 31."

read -ra headers <<< "$(pkg-config --cflags twofour-cusparselt)"
compile=("$nvcc" -arch=sm_80 -cudart none)
"${compile[@]}" -x cu -c "$root/examples/cusparselt/sparse_layer.cpp" "${headers[@]}" -o layer.o

# The back end loads the real runtime too, so the emulator must come first however it is linked.
for modules in "twofour-cusparselt twofour-emulator" "twofour-emulator twofour-cusparselt"; do
  read -ra flags <<< "$(pkg-config --cflags --libs "$modules")"
  for mode in --as-needed --no-as-needed; do
    "${compile[@]}" -Xlinker "$mode" layer.o "${flags[@]}" -o layer
    CUDA_VISIBLE_DEVICES=-1 TWOFOUR_STRICT=1 ./layer |
      diff - <(echo "W is 2:4 and takes 5120 of 8192 bytes; 0 of 1024 results are wrong")
  done
done
echo "The cuSPARSELt example works in the emulator, in either order of the modules."

[[ $(TWOFOUR_EMULATOR_DEVICE=sm_75 ./layer 2>&1) == *ARCH_MISMATCH* ]] ||
  fail "A device without sparse tensor cores is not refused."

read -ra for_gpu <<< "$(pkg-config --libs twofour-cusparselt)"
"$nvcc" -arch=sm_80 layer.o "${for_gpu[@]}" -o layer-for-gpu
echo "It also links with the real runtime."

"${CXX:-c++}" -std=c++11 -Wall -Wextra -Werror -DTEST_CUSPARSELT \
  -x c++ "$root/tests/compat/contract_test.c" "${flags[@]}" -o contract
./contract
echo "The statuses are the same from C++."
