#!/usr/bin/env bash
# settings.sh NVCC: what each build setting makes of each kind of machine. It only configures.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
PATH=$root/tests/install/fake_gpu:$(dirname "$1"):$PATH

# expect "GPUS" TEXT FLAGS...
expect() {
  local said
  said=$(FAKE_GPUS=$1 cmake -S "$root" -B "$work" -U 'TWOFOUR_*' -U SKBUILD -U 'CMAKE_DISABLE_*' \
    "${@:3}" 2>&1 || echo FAILED)
  said=$(tr -s ' \n' ' ' <<< "$said")
  # shellcheck disable=SC2053
  [[ $said == *$2* ]] || { echo "With GPUs '$1' and ${*:3}, expected '$2' in: $said"; exit 1; }
}
pip=-DSKBUILD=2
for_gpus=-DTWOFOUR_CUDA_ARCHITECTURES
no_nvcc=-DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON
built='-- * Build files have been written'

expect "" "Left out cuda: there is no GPU * $built" $pip
expect "7.5" "Left out cuda: there is no GPU * $built" $pip
expect "8.6" "CUDA kernels: PTX sm_86 $built" $pip
expect "9.0 7.5 8.0 9.0" "CUDA kernels: PTX sm_90 sm_80 $built" $pip
expect "99.0" "CUDA kernels: PTX $built" $pip
expect "" "CUDA kernels: PTX $built" $pip -DTWOFOUR_CUDA=ON
expect "" "CUDA kernels: PTX $built"
expect "8.6" "CUDA kernels: PTX $built" $for_gpus=ptx
expect "" "CUDA kernels: PTX sm_80 sm_86 sm_89 sm_90 sm_100 sm_120 $built" $pip $for_gpus=all
expect "8.6" "CUDA kernels: PTX sm_80 sm_120 $built" $pip "$for_gpus=80;12.0"
expect "" "has '75', expected native, all, ptx, or some of: 80 *FAILED" $for_gpus=80,75

expect "8.6" "Left out cuda: it needs Linux and nvcc * $built" $pip $no_nvcc
expect "" "TWOFOUR_CUDA=ON needs Linux and nvcc *FAILED" $no_nvcc -DTWOFOUR_CUDA=ON
expect "" "TWOFOUR_CUDA_ARCHITECTURES needs Linux and nvcc *FAILED" $pip $no_nvcc $for_gpus=all
expect "" "TWOFOUR_EMULATOR=ON needs Linux and nvcc *FAILED" $no_nvcc -DTWOFOUR_EMULATOR=ON
expect "" "emulator would be left out*FAILED" $no_nvcc -DTWOFOUR_FORBID_SKIPS=ON
expect "" "$built" $no_nvcc -DTWOFOUR_CUDA=OFF $for_gpus=all

no_clang=-DTWOFOUR_HIP_CLANG=/bin/false
expect "" "Left out hip: * $built" $pip $no_clang
expect "" "Left out hip: it needs Linux, and clang 19 * $built" $no_clang
expect "" "TWOFOUR_HIP=ON needs Linux, and clang 19 *FAILED" $pip $no_clang -DTWOFOUR_HIP=ON
