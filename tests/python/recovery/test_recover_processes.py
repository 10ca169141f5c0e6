"""The same command under torchrun, and after a real kill."""

import json
import os
import signal
import socket
import sys

import pytest
import torch
import transformers
from accelerate.state import AcceleratorState, DistributedType, PartialState

import tiny
import twofour
from twofour import cli
from twofour.torch import convert, prune, recover
from twofour.torch._recovery import descent, loop, plan

pytestmark = [
    pytest.mark.processes,
    pytest.mark.filterwarnings("ignore::twofour.torch.PruningWarning"),
]
LOOPBACK = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
TORCHRUN = ("-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d")
TORCHRUN += ("--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1")


def arguments(model, corpus, *more):
    small = ("--samples", 16, "--context", 32, "--epochs", 0, "--recover", "10k", "--json")
    return "prune", model, "--calibration", corpus, *small, *more


def launched(launcher, *words, **environment):
    environment |= {"GLOO_SOCKET_IFNAME": LOOPBACK, "PYTHONPATH": tiny.__file__.rpartition("/")[0]}
    return tiny.python(*launcher, __file__, *words, environment=environment)


def assert_alike(ours, theirs, folders):
    assert [c["count"] for c in ours["curve"]] == [c["count"] for c in theirs["curve"]]
    losses = [[check["loss"] for check in result["curve"]] for result in (ours, theirs)]
    assert losses[0] == pytest.approx(losses[1], rel=2e-3)
    logits = [tiny.logits(twofour.load(folder)) for folder in folders]
    torch.testing.assert_close(*logits, atol=0.02, rtol=0)


def rate_of_the_noise(trial, *_):
    """A tiny model has too little for its rate to depend on the slope, which the processes pool."""
    return trial.loss / trial.slope / 6


@pytest.mark.parametrize(
    ("kind", "more"),
    [("llama", ()), ("gpt2", ("--shard", "--quantize", "int8")), ("mixtral", ("--shard",))],
)
def test_two_processes_give_what_one_does(kind, more, corpus, tmp_path, command, monkeypatch):
    monkeypatch.setattr(plan.Trial, "rate", rate_of_the_noise)
    monkeypatch.setenv("IS_NOISY", "1")
    words = arguments(tiny.saved_with_tokenizer(tiny.model(kind), tmp_path / "in"), corpus, *more)
    recomputes = str(kind == "gpt2")
    run = launched(
        TORCHRUN, *words, "-o", tmp_path / "two", FSDP_ACTIVATION_CHECKPOINTING=recomputes
    )
    assert run.returncode == 0, run.stderr
    assert f"each of 2 processes, under {'FSDP2' if more else 'DDP'}" in run.stderr
    _, out, _ = command(*words, "-o", tmp_path / "one")
    assert_alike(json.loads(run.stdout), json.loads(out), [tmp_path / "two", tmp_path / "one"])


def test_one_process_resumes_what_two_sharded_ones_left(gpt2, corpus, tmp_path, command):
    words = arguments(gpt2, corpus, "--shard", "-o")
    assert launched(TORCHRUN, *words, tmp_path / "out", KILLED_AT="5").returncode
    _, resumed, err = command(*words, tmp_path / "out")
    assert "resuming recovery" in err
    _, whole, _ = command(*words, tmp_path / "whole")
    assert_alike(json.loads(resumed), json.loads(whole), [tmp_path / "out", tmp_path / "whole"])


def test_a_killed_run_resumes_to_the_same_bytes(gpt2, corpus, tmp_path, command):
    words = arguments(gpt2, corpus, "-o")
    threads = str(torch.get_num_threads())
    killed = launched((), *words, tmp_path / "out", KILLED_AT="5", OMP_NUM_THREADS=threads)
    assert killed.returncode == -signal.SIGKILL
    assert "resuming recovery" in command(*words, tmp_path / "out")[2]
    command(*words, tmp_path / "whole")
    assert tiny.contents(tmp_path / "out") == tiny.contents(tmp_path / "whole")


TOKENS = torch.randint(97, (24, 8, 16), generator=torch.Generator().manual_seed(0))


def trained(model, folder, resumes=None, **more):
    settings = transformers.TrainingArguments(
        folder,
        max_steps=8,
        save_steps=4,
        learning_rate=2e-3,
        gradient_accumulation_steps=2 // int(os.environ.get("WORLD_SIZE", 1)),
        use_cpu=True,
        report_to=[],
        **more,
    )
    data = [{"input_ids": ids} for ids in TOKENS.flatten(0, 1)]
    callbacks = [twofour.torch.RecoveryCallback(tiny.model("llama"))]
    transformers.Trainer(model, settings, train_dataset=data, callbacks=callbacks).train(resumes)
    return tiny.logits(model.eval())


def live_and_under_trainer(folder):
    """Each of two processes, or the only one."""
    return trained(recover(tiny.model("llama"), TOKENS.unbind(), budget="2k", shard=True), folder)


def pruned():
    return prune(tiny.model("llama"), TOKENS[:4].unbind(), method="wanda")


def under_trainers_fsdp(folder):
    """A whole run, and one from its middle. accelerate would shard only on an accelerator."""

    def sharding(state, *given, start=AcceleratorState.__init__, **named):
        start(state, *given, **named)
        if plugin := named.get("fsdp_plugin"):
            state.distributed_type = PartialState().distributed_type = DistributedType.FSDP
            state.fsdp_plugin = plugin

    AcceleratorState.__init__ = sharding
    settings = {"fsdp": True, "fsdp_config": {"activation_checkpointing": True}}
    whole = trained(model := pruned(), folder, **settings)
    for needs_it_whole in (
        lambda: convert(model),
        lambda: twofour.save(model, f"{folder}/saved"),
        lambda: prune(model),
        lambda: recover(model, budget="1k", teacher=tiny.model("llama")),
        lambda: recover(pruned(), budget="1k", teacher=model),
    ):
        with pytest.raises(ValueError, match="the model is sharded"):
            needs_it_whole()
    resumed = trained(pruned(), f"{folder}/again", f"{folder}/checkpoint-4", **settings)
    return torch.stack([whole, resumed])


def in_two_processes(job, folder):
    run = launched(TORCHRUN, job.__name__, folder)
    assert run.returncode == 0, run.stderr
    first, second = (torch.load(folder / f"{rank}.pt") for rank in range(2))
    assert torch.equal(first, second)
    return first


def test_live_models_in_two_processes(tmp_path):
    two = in_two_processes(live_and_under_trainer, tmp_path)
    torch.testing.assert_close(two, live_and_under_trainer(tmp_path), atol=0.02, rtol=0)


def test_the_callback_trains_and_resumes_a_sharded_model(tmp_path, command):
    whole, resumed = in_two_processes(under_trainers_fsdp, tmp_path)
    assert torch.equal(whole, resumed)
    torch.testing.assert_close(whole, trained(pruned(), tmp_path / "one"), atol=1e-3, rtol=0)
    assert (whole - tiny.logits(pruned())).abs().max() > 0.02
    command("compress", tmp_path / "checkpoint-8", "-o", tmp_path / "out")
    torch.testing.assert_close(tiny.logits(twofour.load(tmp_path / "out")), whole)


if __name__ == "__main__":

    def killed_step(self, index, *rest, step=descent.Descent.step):
        if str(index) == os.environ.get("KILLED_AT"):
            os.kill(os.getpid(), signal.SIGKILL)
        step(self, index, *rest)

    descent.Descent.step, loop.SNAPSHOT_SECONDS = killed_step, 0
    if "IS_NOISY" in os.environ:
        plan.Trial.rate = rate_of_the_noise
    sys.modules["twofour.torch._running.arithmetic"]._has_bfloat16 = lambda _: False
    if sys.argv[1] == "prune":
        cli.main()
    else:
        _, job, folder = sys.argv
        torch.distributed.init_process_group("gloo")
        torch.save(globals()[job](folder), f"{folder}/{os.environ['RANK']}.pt")
        torch.distributed.destroy_process_group()
