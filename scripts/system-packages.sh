#!/usr/bin/env bash
# Installs what the tests need from the system and does not have yet.
set -euo pipefail

missing=()
command -v pkg-config > /dev/null || missing+=(pkg-config)
echo '#include <gtest/gtest.h>' | "${CXX:-c++}" -std=c++20 -E -x c++ - &> /dev/null || missing+=(libgtest-dev)
if [[ $(uname -m) == x86_64 ]]; then
  command -v qemu-aarch64 > /dev/null || missing+=(qemu-user)
  command -v aarch64-linux-gnu-g++ > /dev/null || missing+=(g++-aarch64-linux-gnu)
  [[ -d /usr/src/googletest ]] || missing+=(googletest)
fi
# For AMD's GPUs. Elsewhere the build goes on without them.
if ! { command -v clang++-19 && command -v lld-19 && command -v llvm-objdump-19; } > /dev/null &&
  grep -qs '^ID=debian' /etc/os-release; then
  missing+=(clang-19 lld-19 llvm-19)
fi
((${#missing[@]})) || exit 0

if ! command -v apt-get > /dev/null; then
  echo "Please install your system's equivalents of these Debian packages: ${missing[*]}" >&2
  exit 1
fi
echo "Installing ${missing[*]}" >&2
as_root=()
((EUID == 0)) || as_root=(sudo)
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}"
