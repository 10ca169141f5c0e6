import shutil
import subprocess

import pytest

from twofour import gpu


def test_the_drivers_kilobyte_costs_a_block():
    result = gpu.occupancy(arch="sm_86", threads=256, registers=64, shared=32768)
    assert (result.blocks_per_sm, result.warps_per_sm, result.occupancy) == (3, 24, 0.5)
    assert result.limited_by == ("shared",)
    assert result.one_more_block == {"shared": 100 * 1024 // 4 - 1024}
    assert (result.best_threads, result.best_occupancy) == (1024, 32 / 48)


@pytest.mark.parametrize("name", ["MI300X", "gfx942", "CDNA3"])
def test_cdna3_counts_waves_of_64(name):
    result = gpu.occupancy(name, threads=256, registers=150, shared=25728)
    assert (result.arch, result.blocks_per_sm, result.warps_per_sm) == ("gfx942", 2, 8)
    assert result.blocks_allowed["registers"] == 512 // 152
    assert result.one_more_block == {"shared": 42 * 512}
    assert not any("cuda" in note for note in gpu.occupancy(name, 64, 8, "64K").notes)


def test_cdna3_has_limits_of_its_own():
    assert gpu.occupancy("gfx942", 256, 512, "64K").blocks_per_sm == 1
    assert "over the limit of 512" in gpu.occupancy("gfx942", 64, 513).cannot_launch
    assert "over the limit of 65536" in gpu.occupancy("gfx942", 64, 8, 65537).cannot_launch
    assert gpu.occupancy("gfx942", 64, 8).blocks_per_sm == 32
    with pytest.raises(ValueError, match="CDNA3 has no carveout"):
        gpu.occupancy("gfx942", 64, carveout=50)


def test_tied_limits_must_all_give_way():
    result = gpu.occupancy("A100", 256, 64, "40K")
    assert result.limited_by == ("registers", "shared")
    assert result.one_more_block == {"registers": 48, "shared": 32512}
    assert gpu.occupancy("A100", 32).one_more_block is None


@pytest.mark.parametrize("shared", [49152, "49152", "48K", "48KiB", "48 kb", "0.046875M"])
def test_sizes_are_forgiving(shared):
    assert gpu.occupancy("8.0", 128, shared=shared).shared == 49152


@pytest.mark.parametrize(
    ("launch", "limit", "message"),
    [
        ({"threads": 1025}, "warps", "1025 threads per block, over the limit of 1024"),
        ({"registers": 300}, "registers", "300 registers per thread, over the limit of 255"),
        ({"threads": 1024, "registers": 65}, "registers", "73728 registers per block"),
        ({"shared": "100K"}, "shared", "over the limit of 101376"),
    ],
)
def test_a_launch_that_cannot_run_names_the_limit(launch, limit, message):
    result = gpu.occupancy("sm_86", **launch)
    assert (result.blocks_per_sm, result.limited_by) == (0, (limit,))
    assert message in result.cannot_launch


def test_what_the_runtime_takes_but_needs_care_gets_a_note():
    assert "must be dynamic" in gpu.occupancy("sm_80", 128, shared="49K").notes[0]
    assert "over 63 registers" in gpu.occupancy("sm_30", 128, 64).notes[0]


@pytest.mark.parametrize(
    ("launch", "message"),
    [
        ({"threads": 0}, "threads must be from 1"),
        ({"threads": 10**30}, "threads is out of range"),
        ({"threads": 1.5}, "threads must be a whole number"),
        ({"registers": -1}, "registers must be from 0"),
        ({"shared": -1}, "shared must not be negative"),
        ({"shared": "48X"}, "shared must be a size"),
        ({"carveout": 101}, "carveout must be from 0 to 100"),
    ],
)
def test_nonsense_is_an_error(launch, message):
    with pytest.raises(ValueError, match=message):
        gpu.occupancy("sm_86", **launch)


def summary(results):
    return [(one.kernel, one.arch, one.registers, one.shared, one.barriers) for one in results]


def test_a_log_gives_every_kernel_for_its_own_target(log):
    results = gpu.occupancy_from_log(log * 2, shared="1K")
    assert summary(results) == [
        ("spills(float*, int)", "sm_80", 32, 1024, 4),
        ("f", "sm_80", 40, 1024, 0),
        ("void transpose<32>(float*, float const*)", "sm_80", 14, 5248, 1),
        ("void transpose<32>(float*, float const*)", "sm_90", 12, 5248, 1),
    ]
    assert [one.threads for one in results] == [1024, 768, 1024, 1024]
    assert [len(one.notes) for one in results] == [1, 0, 0, 0]
    assert "Spills 916 bytes" in results[0].notes[0]


def test_an_architecture_picks_its_own_code_and_flags_the_rest(log):
    results = gpu.occupancy_from_log(log, "H100", threads=128)
    assert [(one.arch, one.registers) for one in results] == [("sm_90", n) for n in (32, 40, 12)]
    assert ["Compiled for sm_80" in str(one.notes) for one in results] == [True, True, False]


def test_a_log_without_kernels_or_their_figures_is_an_error(log):
    for text in ("", "ptxas info    : 0 bytes gmem\n", "k.cu(1): error: expected a declaration"):
        with pytest.raises(ValueError, match="names no kernels"):
            gpu.occupancy_from_log(text)
    with pytest.raises(ValueError, match="no registers for f"):
        gpu.occupancy_from_log(log.replace("Used 40", ""))


@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc, of the CUDA toolkit, is not on PATH")
@pytest.mark.parametrize("flags", [["-cubin"], ["-cubin", "-dlink", "-rdc=true", "-Xnvlink=-v"]])
def test_the_real_compilers_log(flags, tmp_path):
    (tmp_path / "k.cu").write_text(
        "template <int N> __global__ void turn(float* x) { __shared__ float t[N];"
        " t[threadIdx.x] = *x; __syncthreads(); *x = t[N - 1 - threadIdx.x]; }"
        " template __global__ void turn<500>(float*);"
    )
    command = ["nvcc", "-arch=sm_90", "-Xptxas=-v", *flags, "k.cu"]
    built = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    (result,) = gpu.occupancy_from_log(built.stderr)
    assert (result.kernel, result.arch, result.shared) == ("void turn<500>(float*)", "sm_90", 2000)
    assert result.registers > 0
