// `bench/gpu/run.sh sweep` writes the rows for its GPU's kernels.
// Kernel, type, {stages, nanoseconds for a round, and for the rest of a tile, whether it streams faster}
