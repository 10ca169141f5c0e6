#!/usr/bin/env bash
# machine_code.sh LIBRARY CAPABILITY...: the library is small, has code for each capability, and
# uses sparse tensor cores and asynchronous copies without spilling registers.
set -euo pipefail
library=$1
shift

size=$(stat -Lc %s "$library")
echo "The library has $size bytes."
((size < 30000000))

if (($# == 0)); then
  echo "Skipped: this build has PTX alone. TWOFOUR_CUDA_ARCHITECTURES=all adds machine code."
  exit 77
elif ! command -v cuobjdump > /dev/null || ! command -v nvdisasm > /dev/null; then
  echo "Skipped: the disassembly needs cuobjdump and nvdisasm."
  exit 77
fi

# The product kernels keep nothing in local memory, so any stack frame is a spill.
cuobjdump --dump-resource-usage "$library" | grep -A1 'Function.*sparse_product' |
  awk '/STACK:/ { ++kernels; if ($0 !~ /STACK:0 /) ++spills }
       END { print kernels " product kernels, " spills + 0 " with spills"; exit !kernels || spills }'

# has CAPABILITY TILE TYPE INSTRUCTION...: in one kernel, since disassembling all would take minutes.
symbols=$(cuobjdump --dump-elf-symbols "$library" | grep -o '_Z[[:alnum:]_]*sparse_product[[:alnum:]_]*' | sort -u)
has() {
  local capability=$1 tile=$2 type=$3 symbol wanted
  shift 3
  symbol=$(grep -m1 "DirectILNS_5DTypeE${type}ELS[0-9]*_${type}E.*$tile" <<< "$symbols")
  code=$(cuobjdump --dump-sass --gpu-architecture "sm_$capability" --function "$symbol" "$library" 2> /dev/null)
  for wanted in "$@"; do
    echo "sm_$capability, $tile, type $type: $(grep -cE "$wanted" <<< "$code") $wanted"
    grep -qE "$wanted" <<< "$code"
  done
}

# Where ptxas serializes wgmma, it waits after each: every one is marked as the last of its group.
overlaps() {
  (($(grep -c 'GMMA.*gsb0' <<< "$code") < $(grep -c 'GMMA\.' <<< "$code")))
}

f16=1 i8=5 e4m3=7
for capability in "$@"; do
  has "$capability" Wide128 $f16 HMMA.SP LDGSTS LDSM
  has "$capability" Wide128 $i8 IMMA.SP LDGSTS LDSM
  if [[ $capability == 90 ]]; then
    has 90a Tile256 $f16 HGMMA.SP UTMALDG.*MULTICAST UTMASTG
    overlaps
    has 90a Tile256 $i8 IGMMA.SP UTMALDG
    overlaps
    has 90a Tall128 $e4m3 QGMMA.SP UTMALDG
    overlaps
    has 90a Tile8 $f16 HGMMA.SP UTMALDG
    overlaps
  elif [[ $capability == 100 ]]; then
    has 100a Tile192 $f16 UTCHMMA UTMALDG LDTM
    has 100a Tile192 $i8 UTCIMMA UTMALDG LDTM
  fi
done
