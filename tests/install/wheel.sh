#!/usr/bin/env bash
# wheel.sh PYTHON BUILD_DIR: builds a wheel from the working tree, installs it alone in a new
# environment, and runs the main job there. PYTHON lends the build's tools and PyTorch. If BUILD_DIR
# has the CUDA back end, the wheel is built as beside an A100, and BUILD_DIR's emulator runs it.
set -euo pipefail
python=$1
build=$(realpath "$2")
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

emulator=$build/emulator/libtwofour-emulator.so
if [[ -e $build/src/cuda/libtwofour-cuda.so && -e $emulator ]]; then cuda=AUTO; else cuda=OFF; fi
# The build folder is kept, so that a later run compiles only what has changed.
FAKE_GPUS=8.0 PATH=$root/tests/install/fake_gpu:$PATH TWOFOUR_CUDA=$cuda TWOFOUR_CUDA_ARCHITECTURES=native \
  "$python" -m pip wheel --quiet --no-deps --no-build-isolation -C build-dir="$root/build/wheel" "$root"
"$python" -m uv venv --quiet --python "$python" env
"$python" -m uv pip install --quiet --python env/bin/python twofour-*.whl

PYTHONPATH=$root/tests/python "$python" -c 'import tiny; tiny.model("gpt2").save_pretrained("in")'
env/bin/twofour prune in -o out --method magnitude
env/bin/twofour export out -o dense
env/bin/twofour gpu occupancy --arch sm_86 --threads 256 --registers 64 > /dev/null
env/bin/twofour plugin onnxruntime | xargs test -f
XDG_CACHE_HOME=$work PATH=$(dirname "$python"):$PATH \
  env/bin/twofour plugin ggml --source "$root/build/llama.cpp/source" | xargs test -f

packages=$("$python" -c 'import site; print(site.getsitepackages()[0])')
CUDA_VISIBLE_DEVICES=-1 env/bin/python - "$packages" "$root/tests/python" << 'END'
import pathlib, sys
sys.path += sys.argv[1:]
import tiny, torch, transformers, twofour

package = pathlib.Path(twofour.__file__).parent
assert package.is_relative_to(pathlib.Path.cwd().resolve()), package
assert (package / "_core.pyi").exists() and (package / "py.typed").exists()
assert not twofour.cuda.is_available()
dense = transformers.AutoModelForCausalLM.from_pretrained("dense")
torch.testing.assert_close(tiny.logits(twofour.load("out")), tiny.logits(dense), rtol=1e-4, atol=1e-4)
print("The wheel runs the main job.")
END

if [[ $cuda == OFF ]]; then
  echo "Skipped the wheel's CUDA back end: it needs nvcc and the emulator."
  exit
fi
module=$(find env -name '_cuda.*.so')
[[ -e $(dirname "$module")/_cuda.pyi ]]
[[ $(cuobjdump --list-elf "$module" | grep -o 'sm_[0-9]*' | sort -u) == sm_80 ]]
LD_PRELOAD=$emulator env/bin/python "$root/tests/install/wheel_on_gpu.py"
