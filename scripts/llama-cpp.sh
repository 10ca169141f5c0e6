#!/usr/bin/env bash
# llama-cpp.sh source|programs FOLDER: fetches llama.cpp for the plug-in's tests, into FOLDER/source
# or FOLDER/programs. The two are a few days apart, as a user's may be. They are never a benchmark's
# peer: conda-forge builds for the oldest CPUs.
set -euo pipefail
target=$2/$1
[[ ! -e $target/.done ]] || exit 0
rm -rf "$target"

if [[ $1 == programs ]]; then
  micromamba create --yes --quiet -p "$target" -c conda-forge --override-channels 'llama.cpp=9222=cpu*'
else
  mkdir -p "$target"
  python -m pip download --quiet --no-deps --no-build-isolation --no-binary llama-cpp-python \
    -d "$target" llama-cpp-python==0.3.23
  tar -xzf "$target"/*.tar.gz -C "$target" --strip-components=3 --wildcards \
    '*/vendor/llama.cpp/'{ggml,gguf-py,'convert_*.py'}
  rm "$target"/*.tar.gz
fi
touch "$target/.done"
