#!/usr/bin/env bash
# planted_faults.sh EMULATOR CUDA_TEST: each kind of wait and fence is taken out of our kernels in
# turn. The emulator has to stop them, and name the cause.
set -uo pipefail
emulator=$1 program=$2 failures=0

plant() {
  local device=$1 test=$2 instruction=$3 fault=$4 said
  said=$(LD_PRELOAD=$emulator TWOFOUR_EMULATOR_DEVICE=$device TWOFOUR_EMULATOR_SMS=4 \
    TWOFOUR_EMULATOR_OMIT=$instruction "$program" --gtest_filter="$test" 2>&1)
  if (($? == 70)) && [[ $said == *"twofour-emulator: $fault"* ]]; then
    echo "Without $instruction: $fault"
  else
    printf 'Without %s, expected "%s":\n%s\n' "$instruction" "$fault" "$said"
    ((++failures))
  fi
}

hopper='Hopper/Mapped.EverySm*/bf16_hopper128x256'
plant sm_90 "$hopper" wgmma.wait_group 'asynchronous work not waited for'
plant sm_90 "$hopper" wgmma.fence 'missing fence'
plant sm_90 "$hopper" fence.proxy.async 'missing fence'
plant sm_90 "$hopper" cp.async.bulk.wait_group 'asynchronous work not waited for'
plant sm_90 "$hopper" cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast 'wrong byte count'
plant sm_90 "$hopper" mbarrier.arrive.shared::cluster deadlock
plant sm_90 "$hopper" setmaxnreg.dec deadlock
plant sm_90 'Hopper/Mapped.Splits*/f16_hopper64x16' barrier.cluster 'shared-memory race'

blackwell='Blackwell/Mapped.EverySm*/f16_blackwell128x192'
plant sm_100 "$blackwell" tcgen05.wait::ld 'asynchronous work not waited for'
plant sm_100 "$blackwell" tcgen05.wait::st 'asynchronous work not waited for'
plant sm_100 "$blackwell" tcgen05.commit deadlock
((failures == 0))
