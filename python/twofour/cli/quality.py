"""`twofour prune` and `twofour eval`."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from twofour import checkpoint
from twofour._base.text import print_table
from twofour.checkpoint._convert import MAGNITUDE_METHODS
from twofour.checkpoint._locate import with_hub_options
from twofour.checkpoint._manifest import MANIFEST
from twofour.cli._terminal import (
    Json,
    Quantize,
    QuantizeInputs,
    note,
    print_json,
    progress_bar,
    share_bar,
    with_pytorch,
)
from twofour.cli.checkpoints import DTypeName, Exclude, Include, Model, Output, Revision, finish

if TYPE_CHECKING:
    from twofour.torch import Score

Column = Annotated[
    list[str] | None, typer.Option(help="The column of the data to read. Twice for a pair.")
]
Device = Annotated[str | None, typer.Option(help="A PyTorch device, such as cuda. [default: cpu]")]


@contextlib.contextmanager
def _resumable(output: Path) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        if (output.expanduser() / MANIFEST).exists():
            note(f"interrupted: {output} is complete, and `twofour eval` scores it")
        else:
            note("interrupted: run the same command again, and it resumes where it stopped")
        raise


def _print_score(score: "Score", titles: tuple[str, str]) -> None:
    print_table([[f"{score.count:,} outputs", *titles], *score.rows()], "<>>")
    if score.advice:
        print(score.advice)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _prune_without_data(
    model: Any, output: Path, common: dict[str, Any], calibrating: dict[str, Any]
) -> tuple[checkpoint.Report, "Score | None"]:
    """Calibration data, if there is any, serves only for the score."""
    can_score = "calibration" in calibrating
    scoring = {k: v for k, v in calibrating.items() if can_score and k not in ("epochs", "permute")}
    if unused := [name for name in calibrating if name not in scoring]:
        note(f"warning: {common['method']} pruning makes no use of --{', --'.join(unused)}")

    def write() -> checkpoint.Report:
        with progress_bar("pruning") as progress:
            return checkpoint.prune(model, output, progress=progress, **common)

    if not can_score:
        return write(), None
    with with_pytorch():
        from twofour.torch._pruning.checkpoints import held_out_scorer

        score = held_out_scorer(model, **scoring)
        report = write()
        with share_bar() as shown:
            return report, score(output, shown)


def prune(
    model: Model,
    output: Output,
    method: Annotated[
        str,
        typer.Option(
            help="From best to fastest: reconstruct, sparsegpt, wanda, magnitude; or "
            "magnitude-tile, for masks that transpose."
        ),
    ] = "reconstruct",
    calibration: Annotated[
        str | None,
        typer.Option(
            metavar="DATA",
            help="Text, JSON, a table or Parquet; a folder of those, of images or of audio; or a "
            "data set on the Hub. Without it a causal language model writes its own.",
        ),
    ] = None,
    column: Column = None,
    samples: Annotated[
        int | None,
        typer.Option(
            help="To calibrate on. [default: 32,768 tokens or more; 128 images; 32 clips]"
        ),
    ] = None,
    context: Annotated[
        int | None,
        typer.Option(help="Tokens in a sample. [default: 512; up to 2,048 for learnt positions]"),
    ] = None,
    epochs: Annotated[
        int | None, typer.Option(help="Of reconstruct's training, for each block. [default: 3]")
    ] = None,
    permute: Annotated[
        bool, typer.Option("--permute", help="Reorder inner channels so that 2:4 keeps more.")
    ] = False,
    seed: Annotated[int | None, typer.Option(help="One seed, one result. [default: 0]")] = None,
    device: Device = None,
    dtype: DTypeName = None,
    quantize: Quantize = None,
    group_size: Annotated[
        int | None, typer.Option(help="Columns that share a scale in int4. [default: 128]")
    ] = None,
    quantize_embeddings: Annotated[
        bool, typer.Option(help="With --quantize, store embeddings and heads as dense int8.")
    ] = True,
    recover: Annotated[
        str | None,
        typer.Option(
            metavar="BUDGET",
            help="Then train the whole model against the dense one, for a time (20min, 2h) or a "
            "count of tokens or images (500k, 5M).",
        ),
    ] = None,
    quantize_inputs: Annotated[
        bool, typer.Option("--quantize-inputs", help="Recover for inputs that will be int8.")
    ] = False,
    score_on: Annotated[
        str | None, typer.Option(metavar="DATA", help="Other data, for the score after recovery.")
    ] = None,
    writer: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL",
            help="Writes an encoder's text for recovery, if there is no data. [default: "
            "HuggingFaceTB/SmolLM2-135M-Instruct]",
        ),
    ] = None,
    plot: Annotated[Path | None, typer.Option(help="Draw recovery's held-out curve.")] = None,
    shard: Annotated[
        bool, typer.Option("--shard", help="Under torchrun, use FSDP2 even where DDP would fit.")
    ] = False,
    include: Include = None,
    exclude: Exclude = None,
    revision: Revision = None,
    as_json: Json = False,
) -> None:
    """Prune a model to 2:4, store it compressed, and say what that cost in quality.

    If a run is interrupted, the same command goes on where it stopped.
    """
    source = with_hub_options(model, revision=revision)
    common = _given(
        method=method,
        dtype=dtype,
        quantize=quantize,
        group_size=group_size,
        quantize_embeddings=quantize_embeddings,
        include=include,
        exclude=exclude,
    )
    calibrating = _given(
        calibration=calibration,
        column=column or None,
        samples=samples,
        context=context,
        epochs=epochs,
        permute=permute or None,
        seed=seed,
        device=device,
    )
    recovering = _given(
        budget=recover,
        quantize_inputs=quantize_inputs or None,
        score_on=score_on,
        writer=writer,
        plot=plot,
        shard=shard or None,
    )
    if recovering and recover is None:
        raise ValueError(f"--{next(iter(recovering)).replace('_', '-')} is for --recover")
    if recovering and method in MAGNITUDE_METHODS:
        raise ValueError(f"--recover starts from a calibrated method, not from {method}")
    data = "calibration data" if calibration else "text that the dense model wrote"
    kind, more = f"{data}, held out from calibration", {}
    if method in MAGNITUDE_METHODS:
        report, score = _prune_without_data(source, output, common, calibrating)
    else:
        with _resumable(output), with_pytorch() as twofour_torch, share_bar() as shown:
            run = twofour_torch.recover_checkpoint if recovering else twofour_torch.prune_checkpoint
            outcome = run(
                source, output, progress=shown, announce=note, **common, **calibrating, **recovering
            )
        if outcome is None:  # another process reports
            return
        report, score = outcome.report, outcome.score
        if recovering:
            kind, more = outcome.scored_on, {"scored_on": outcome.scored_on, "curve": outcome.curve}

    if score is None:
        finish(report, output, as_json)
        if checkpoint.inspect(source).format_version is None:  # else it was 2:4 already
            note(
                "warning: magnitude pruning wrecks most models' quality; --calibration or `twofour "
                "eval --reference` measures the loss, and the default method loses far less"
            )
        return
    if as_json:
        print_json(dataclasses.asdict(report) | {"score": score} | more)
    else:
        finish(report, output, as_json)
        print(f"\nOn {kind}:")
        _print_score(score, ("dense", f"2:4 {quantize}" if quantize else "2:4"))
    if loss := score.large_loss:
        remedy = "try --recover" if method == "reconstruct" else "try --method reconstruct"
        remedy = "recover for longer, on more data" if recovering else remedy
        note(f"warning: the loss of quality is large: {loss}; check it on your task, and {remedy}")


def evaluate(
    model: Model,
    text: Annotated[
        str | None, typer.Option(metavar="DATA", help="Text, for perplexity or a comparison.")
    ] = None,
    labelled: Annotated[
        str | None, typer.Option(metavar="DATA", help="Records with text and label, for accuracy.")
    ] = None,
    pairs: Annotated[
        str | None,
        typer.Option(metavar="DATA", help="Rated pairs of texts, for Spearman's correlation."),
    ] = None,
    images: Annotated[Path | None, typer.Option(help="A folder of images, to compare on.")] = None,
    audio: Annotated[Path | None, typer.Option(help="A folder of audio, to compare on.")] = None,
    column: Column = None,
    reference: Annotated[
        str | None, typer.Option(metavar="MODEL", help="The dense original, to compare with.")
    ] = None,
    context: Annotated[int | None, typer.Option(help="Tokens in a window. [default: 1024]")] = None,
    max_tokens: Annotated[int | None, typer.Option(help="Score only the first so many.")] = None,
    device: Device = None,
    quantize_inputs: QuantizeInputs = False,
    revision: Revision = None,
    as_json: Json = False,
) -> None:
    """Score a model, dense or 2:4: by the data's own answers, or beside the dense original."""
    with with_pytorch() as twofour_torch, share_bar() as shown:
        score = twofour_torch.evaluate(
            with_hub_options(model, revision=revision),
            text=text,
            labelled=labelled,
            pairs=pairs,
            images=images,
            audio=audio,
            column=column or (),
            reference=reference,
            context=context,
            max_tokens=max_tokens,
            device=device or "cpu",
            quantize_inputs=quantize_inputs,
            progress=shown,
        )
    if as_json:
        print_json(score)
    else:
        _print_score(score, ("reference" if reference else "", "model"))
