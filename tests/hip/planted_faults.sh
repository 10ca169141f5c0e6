#!/usr/bin/env bash
# planted_faults.sh HIP_TEST: one kind of instruction at a time is taken out of our kernels. The
# emulator has to stop them, and name the cause.
set -uo pipefail
program=$1 failures=0

plant() {
  local kernel=$1 instruction=$2 fault=$3 said
  said=$(TWOFOUR_EMULATOR_OMIT=$instruction "$program" --gtest_filter="Cdna3/Rows.Whole*/$kernel" 2>&1)
  if (($? == 70)) && [[ $said == *"twofour-emulator: "$fault* ]]; then
    echo "$kernel without $instruction: $fault"
  else
    printf '%s without %s, expected "%s":\n%s\n' "$kernel" "$instruction" "$fault" "$said"
    ((++failures))
  fi
}

for kernel in f16_f16_narrow8 i8_i8_wide128; do
  plant $kernel s_barrier 'uninitialised value*of LDS'
  plant $kernel 's_waitcnt vmcnt' 'asynchronous work not waited for: v'
  plant $kernel 's_waitcnt lgkmcnt' 'asynchronous work not waited for: s'
  plant $kernel v_min_i32 'out of bounds: reads'
done
((failures == 0))
