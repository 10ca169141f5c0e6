import re
import shutil
import subprocess

import pytest

from twofour import gpu


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("A100", "A100-SXM4-40GB"),
        ("a100-80gb", "A100-SXM4-80GB"),
        ("NVIDIA A100 80GB PCIe", "A100-PCIe-80GB"),
        ("NVIDIA H100 80GB HBM3", "H100-SXM5-80GB"),
        ("h100_sxm", "H100-SXM5-80GB"),
        ("a10", "A10"),
        ("GeForce RTX 4090", "RTX-4090"),
        ("1650", "GTX-1650"),
        ("Tesla T4", "T4"),
        ("AMD Instinct MI300X", "MI300X"),
        *((name, "sm_80") for name in ("sm_80", "SM80", "8.0", "80", "compute_80", "ga100")),
        ("sm_90a", "sm_90"),
        ("10.0", "sm_100"),
    ],
)
def test_names_are_forgiving(name, meant):
    assert [found.name for found in gpu.info(name)] == [meant]


def test_every_listed_name_finds_itself():
    for listed in gpu.info():
        assert gpu.info(listed.name) == [listed]


def test_every_generation_has_cards():
    names = "Fermi Kepler Maxwell Pascal Volta Turing Ampere Ada Hopper Blackwell"
    cards = gpu.info(*names.split())
    assert [card.arch for card in cards] == [
        f"sm_{number}" for number in (20, 35, 52, 60, 70, 75, 80, 86, 89, 90, 100, 120)
    ]
    assert all({"l2_mib", "bandwidth_gbs", "f64_dense"} <= card.facts.keys() for card in cards)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("ampere", r"ambiguous: sm_80 \(GA100\), sm_86 \(GA102\)"),
        ("rtx", "near matches: RTX-3090, RTX-4090, RTX-5090"),
        ("h100-nvl", "near matches: H100"),
        ("hoper", "near matches: Hopper"),
        ("sm_81", "near matches: .*sm_80"),
        ("", "lists them all"),
        (gpu.describe("mine", sms=4), "names no architecture"),
    ],
)
def test_a_doubtful_name_lists_the_candidates(name, message):
    with pytest.raises(ValueError, match=message):
        gpu.occupancy(name, 32)


def test_every_fact_has_a_source_or_is_marked():
    facts = [fact for listed in gpu.info() for fact in listed.facts.values()]
    assert all(fact.source and fact.confirmed == (fact.source != "unconfirmed") for fact in facts)
    assert not gpu.info("mi300x")[0].facts["f16_sparse"].confirmed
    assert not gpu.info("3090")[0].facts["int8_sparse"].confirmed  # as doubtful as its dense peak


@pytest.mark.parametrize(
    ("feature", "last_without", "first_with"),
    [
        ("shuffle", "2.0", "3.0"),
        ("managed_memory", "2.0", "3.0"),
        ("dynamic_parallelism", "3.2", "3.5"),
        ("hyper_q", "3.2", "3.5"),
        ("cp_async", "7.5", "8.0"),
        ("l2_residency", "7.5", "8.0"),
        ("mig", "RTX 5090", "sm_120"),
    ],
)
def test_features(feature, last_without, first_with):
    values = [found.facts[feature].value for found in gpu.info(last_without, first_with)]
    assert values == [False, True]


@pytest.mark.skipif(not shutil.which("ptxas"), reason="ptxas, of the CUDA toolkit, is not on PATH")
@pytest.mark.parametrize(
    ("row", "types", "bits"),
    [
        ("tf32", "f32.tf32.tf32.f32", 32),
        ("f16, bf16", "f32.bf16.bf16.f32", 16),
        ("int8", "s32.s8.s8.s32", 8),
        ("int4", "s32.s4.s4.s32", 4),
        ("fp8", "f32.e4m3.e4m3.f32", 8),
    ],
)
def test_the_assembler_takes_exactly_the_listed_mma_shapes(row, types, bits, tmp_path):
    def assembles(arch: str, k: int) -> bool:
        operand = "{" + ",".join(["r"] * (k * bits // 128)) + "}"
        (tmp_path / "k.ptx").write_text(
            f".version 8.4\n.target {arch}\n.address_size 64\n.entry k() {{ .reg .b32 r, d<4>;\n"
            f"mma.sp.sync.aligned.m16n8k{k}.row.col.{types} {{d0,d1,d2,d3}}, {operand}, {operand},"
            " {d0,d1,d2,d3}, r, 0; ret; }"
        )
        command = ["ptxas", f"-arch={arch}", "k.ptx"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0

    for arch in gpu.info("sm_75", "sm_80", "sm_89"):
        fact = arch.facts.get(f"mma.sp {row}")
        listed = [int(k) for k in re.findall(r"k(\d+)", fact.value)] if fact else []
        tried = [width // bits for width in (128, 256, 512, 1024)]
        assert [k for k in tried if assembles(arch.name, k)] == listed


def test_a_described_card_has_its_own_figures_and_its_architectures(description):
    (card,) = gpu.info(description())
    assert (card.name, card.generation) == ("Mine", "Ampere")
    assert card.facts["sms"] == gpu.Fact(10, "your description")
    assert card.facts["shared_kib_per_sm"].value == 100
    assert "sms" not in gpu.describe("Bare", "A100").facts


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"bandwith_gbs": 1}, "unknown figure 'bandwith_gbs'; try bandwidth_gbs"),
        ({"sms": 1.5}, "whole number"),
        ({"clock_mhz": "fast"}, "clock_mhz must be above 0"),
        ({"memory_gib": float("nan")}, "memory_gib must be above 0"),
        ({"arch": "sm_13"}, "unknown GPU"),
        ({"arch": "card.json"}, "arch must name an architecture"),
    ],
)
def test_a_bad_description_names_its_fault(description, changes, message):
    with pytest.raises(ValueError, match=message):
        gpu.info(description(**changes))


@pytest.mark.parametrize("content", [b"", b"[1]", b"\xff\x00\x01"])
def test_a_description_must_be_a_json_object(tmp_path, content):
    (tmp_path / "card.json").write_bytes(content)
    with pytest.raises(ValueError, match="JSON"):
        gpu.info(tmp_path / "card.json")
