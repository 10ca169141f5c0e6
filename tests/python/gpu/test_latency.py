import pytest

from twofour import gpu


def test_a_gtx_1650_on_one_clock():
    result = gpu.latency("GTX 1650", loads=2)
    assert result.arithmetic.warps_needed == 16
    assert result.memory.bytes_in_flight == pytest.approx(128e9 * 350 / 1665e6 / 14)
    assert result.memory.warps_needed == 8
    assert result.memory.working[1] == "5.49 x 350 cycles = 1922 bytes in flight"
    assert "memory_latency" in result.notes[-1]


def test_every_input_reaches_the_answer(description):
    result = gpu.latency(
        description(),
        warps=8,
        ilp=3,
        loads=2,
        load_bytes=16,
        stage="1K",
        blocks=2,
        arithmetic_latency=30,
        memory_latency=1024,
    )
    assert (result.arithmetic.warps_needed, result.arithmetic.ilp_needed) == (40, 15)
    memory = result.memory
    assert (memory.warps_needed, memory.loads_needed, memory.stages_needed) == (10, 3, 6)
    assert "Unconfirmed" not in str(result.notes)


def test_it_says_when_the_sm_is_too_small():
    notes = str(gpu.latency("H200", arithmetic_latency=20, load_bytes=1, stage="120K").notes)
    assert "more ILP" in notes
    assert "more or wider loads" in notes
    assert "cannot hold 1 x 240 KiB" in notes


def test_an_architecture_alone_has_no_memory_side():
    result = gpu.latency("sm_35")
    assert (result.arithmetic.least_ilp, result.memory) == (2, None)


@pytest.mark.parametrize(
    "options", [{"ilp": 0}, {"warps": 65}, {"stage": 0}, {"memory_latency": float("nan")}]
)
def test_nonsense_is_an_error(options):
    with pytest.raises(ValueError, match="must be from"):
        gpu.latency("A100", **options)


def test_a_wave_of_cdna3_loads_for_64_threads():
    result = gpu.latency("MI300X", load_bytes=16, memory_latency=700)
    assert result.memory.bytes_in_flight == pytest.approx(5300 / 2.1 / 304 * 700)
    assert result.memory.warps_needed == 6
    assert result.arithmetic.warps_needed == 4  # one for each SIMD
