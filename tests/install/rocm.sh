#!/usr/bin/env bash
# rocm.sh BUILD_DIR
# Installs a finished build, and runs programs for AMD's GPUs against it. In ROCm's place are AMD's
# headers and the emulator.
set -euo pipefail
unset PKG_CONFIG_PATH  # it would put an older install ahead of this one

build=${1:?usage: rocm.sh BUILD_DIR}
root=$(cd "$(dirname "$0")/../.." && pwd)
example=$root/examples/hipsparselt
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cmake --install "$build" --prefix "$work/installed" > /dev/null
mv "$work/installed" "$work/prefix"
emulator=$(find "$work/prefix" -name libtwofour-hip-emulator.so)
headers=$(sed -n 's/^TWOFOUR_HIP_INCLUDE:PATH=//p' "$build/CMakeCache.txt")
if [[ -z $emulator || ! -d $headers ]]; then
  echo "Skipped the programs for AMD's GPUs: they need the HIP emulator and TWOFOUR_HIP_INCLUDE."
  exit
fi
lib=$(dirname "$emulator")

mkdir -p "$work/rocm/lib/cmake/hip" "$work/pkg-config"
cat > "$work/rocm/lib/cmake/hip/hip-config.cmake" << END
if(NOT TARGET hip::host)
  add_library(hip::host SHARED IMPORTED)
  set_target_properties(hip::host PROPERTIES IMPORTED_LOCATION "$emulator"
    INTERFACE_INCLUDE_DIRECTORIES "$headers" INTERFACE_COMPILE_DEFINITIONS __HIP_PLATFORM_AMD__=1)
endif()
END
cmake -S "$example" -B "$work/cmake" -DCMAKE_PREFIX_PATH="$work/rocm" \
  -Dhipsparselt_DIR="$lib/cmake/rocm-twofour" > /dev/null
cmake --build "$work/cmake"

flags_of() { PKG_CONFIG_LIBDIR=$lib/pkgconfig pkg-config --cflags --libs "$1"; }
read -ra flags <<< "$(flags_of twofour-hipsparselt-rocm) -Wall -Wextra -Werror"
"${CXX:-c++}" "$example/sparse_layer.cpp" "${flags[@]}" -isystem "$headers" "$emulator" \
  -o "$work/pkg-config/sparse_layer"

for kind in cmake pkg-config; do
  TWOFOUR_STRICT=1 TWOFOUR_VERBOSE=1 "$work/$kind/sparse_layer" 2> "$work/said" |
    diff - <(echo "A takes 9216 of 16384 bytes; 0 of 1024 results are wrong")
  grep -q "hip gfx942 narrow16 in f16" "$work/said"
  echo "The hipSPARSELt example runs on the emulated gfx942 when built with $kind."
done

said=$("${CXX:-c++}" -E "$example/sparse_layer.cpp" "${flags[@]}" 2>&1 > /dev/null || true)
[[ -d /usr/include/hip || $said == *"needs ROCm's HIP headers"* ]] ||
  { echo "The headers for the CPU were taken for ROCm's." >&2; exit 1; }

cat > "$work/probe.c" << 'END'
#include <twofour/twofour_hip.h>
int main(void) { return !twofour_hip_is_available(); }
END
read -ra flags <<< "$(flags_of twofour-hip) -std=c99 -Wall -Wextra -Wpedantic -Werror"
"${CC:-cc}" "$work/probe.c" "${flags[@]}" -o "$work/probe"
ln -s "$emulator" "$work/rocm/lib/libamdhip64.so.7"
ROCM_PATH=$work/rocm "$work/probe"
echo "A C program that links no HIP runtime finds the one in ROCM_PATH."
