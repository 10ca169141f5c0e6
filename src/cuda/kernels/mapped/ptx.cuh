// The instructions that sm_90 brought for moving tiles: barriers in shared memory, the copy engine
// (TMA), and clusters of blocks.
#pragma once

#include "cuda/kernels/ptx.cuh"

namespace twofour::cuda {

// ---- Clusters ----

// The same place in the shared memory of another block of the cluster.
TWOFOUR_DEVICE SharedAddress in_block(unsigned rank, SharedAddress own) {
  SharedAddress theirs = 0;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(theirs) : "r"(own), "r"(rank));
  return theirs;
}

TWOFOUR_DEVICE void load_from_cluster(Word (&to)[4], SharedAddress from) {
  asm volatile("ld.shared::cluster.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(from)
               : "memory");
}

// Of all its threads that have not exited.
TWOFOUR_DEVICE void sync_cluster() {
  asm volatile("barrier.cluster.arrive;\n\tbarrier.cluster.wait;" ::: "memory");
}

// Barrier 0 is that of __syncthreads.
TWOFOUR_DEVICE void sync_threads(unsigned barrier, unsigned threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

// The shuffle tells the compiler that all lanes have the same, so that it keeps what follows from
// it in the registers that the tensor cores' descriptors need.
TWOFOUR_DEVICE unsigned uniform_warp() { return __shfl_sync(~0U, threadIdx.x / kWarp, 0); }

// True in one lane of the warp, and always the same one.
TWOFOUR_DEVICE bool is_elected() {
  Word elected = 0;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected != 0;
}

// ---- Barriers that count arrivals and bytes ----

TWOFOUR_DEVICE void init_barrier(SharedAddress barrier, unsigned arrivals) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

TWOFOUR_DEVICE void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

TWOFOUR_DEVICE void arrive(SharedAddress barrier) {
  asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(barrier) : "memory");
}

TWOFOUR_DEVICE void arrive_in_block(unsigned rank, SharedAddress barrier) {
  asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(in_block(rank, barrier))
               : "memory");
}

// The phase then ends only once that many bytes have landed.
TWOFOUR_DEVICE void arrive_expecting(SharedAddress barrier, unsigned bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}

// Until the phase of this parity has ended. Before the first, one of parity 1 has.
TWOFOUR_DEVICE void wait_for_phase(SharedAddress barrier, unsigned parity) {
  asm volatile(
      "{ .reg .pred over;\n"
      "again: mbarrier.try_wait.parity.shared.b64 over, [%0], %1;\n"
      "@!over bra again; }" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

// ---- The copy engine ----

// Of a box's first element. What lies outside the matrix loads as zeros, and is not stored.
struct Corner {
  int col;
  int row;
  int batch;
};

TWOFOUR_DEVICE void prefetch_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
}

// Into L2 alone.
TWOFOUR_DEVICE void prefetch_box(const TensorMap& map, const Corner& at) {
  asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {%1, %2, %3}];" ::"l"(&map),
               "r"(at.col), "r"(at.row), "r"(at.batch));
}

TWOFOUR_DEVICE void load_box(SharedAddress to, const TensorMap& map, const Corner& at,
                             SharedAddress barrier) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%2, %3, %4}], [%5];" ::"r"(to),
      "l"(&map), "r"(at.col), "r"(at.row), "r"(at.batch), "r"(barrier)
      : "memory");
}

// One read of L2 fills the same place, and counts on the same barrier, in each of `blocks`.
TWOFOUR_DEVICE void broadcast_box(SharedAddress to, const TensorMap& map, const Corner& at,
                                  SharedAddress barrier, std::uint16_t blocks) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".multicast::cluster [%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(to),
      "l"(&map), "r"(at.col), "r"(at.row), "r"(at.batch), "r"(barrier), "h"(blocks)
      : "memory");
}

// Each thread that has written what the engine is to read runs this first.
TWOFOUR_DEVICE void publish_to_engine() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

TWOFOUR_DEVICE void store_box(const TensorMap& map, const Corner& at, SharedAddress from) {
  asm volatile(
      "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];\n\t"
      "cp.async.bulk.commit_group;" ::"l"(&map),
      "r"(at.col), "r"(at.row), "r"(at.batch), "r"(from)
      : "memory");
}

// Until this thread's stores have read their shared memory.
TWOFOUR_DEVICE void wait_for_stored_boxes() {
  asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
}

// How tensor cores find an operand that the engine has left in rows of kSpan bytes. To move on by
// some bytes, add a sixteenth of them.
//
//   | 63-62 swizzle | 45-32 bytes between groups of 8 rows, / 16 | 13-0 address / 16 |
template <unsigned kSpan>
TWOFOUR_DEVICE std::uint64_t describe(SharedAddress start) {
  constexpr std::uint64_t kSwizzle = kSpan == 128 ? 1 : 2;
  return kSwizzle << 62U | std::uint64_t{8 * kSpan / 16} << 32U | start % (1U << 18U) / 16;
}

// ---- Kernels that overlap in a stream ----

// The next kernel may start, if it was launched to. It then waits in wait_for_earlier_kernels.
TWOFOUR_DEVICE void let_next_kernel_start() { asm volatile("griddepcontrol.launch_dependents;"); }

// Due before the first access to global memory.
TWOFOUR_DEVICE void wait_for_earlier_kernels() {
  asm volatile("griddepcontrol.wait;" ::: "memory");
}

}  // namespace twofour::cuda
