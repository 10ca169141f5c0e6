"""Builds a model from a twofour checkpoint, without the dense form of its sparse layers."""

import importlib.util
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import torch
from torch import nn

from twofour._base.arrays import as_tensor, torch_type
from twofour.checkpoint._locate import Model, with_hub_options
from twofour.checkpoint._manifest import ADAPTER
from twofour.checkpoint._source import Source, open_source
from twofour.checkpoint._tensors import SparseTensor, TableTensor, about
from twofour.torch._layers.linear import install
from twofour.torch._layers.packed import DenseView, PackedWeight, frozen, is_loading
from twofour.torch._layers.sparse_weight import SparseWeight
from twofour.torch._layers.table_weight import TableWeight
from twofour.torch._models.adopt import adopt, check_fits
from twofour.torch._models.choice import owners
from twofour.torch._models.masks import hold_masks
from twofour.torch._models.sentences import is_sentence_class, sentence_model
from twofour.torch._models.served import ServedModel, served_folder
from twofour.torch._models.wrappers import (
    from_outside_in,
    has_adapter,
    is_sentence_model,
    is_transformers_model,
    plain_name,
)

POOLING = "1_Pooling/config.json"  # how sentence-transformers makes one vector of a text
_HUB_OPTIONS = ("revision", "token", "cache_dir", "local_files_only")
# transformers would take these for its own download, which never runs.
_OTHER_HUB_OPTIONS = ("subfolder", "force_download", "proxies", "code_revision", "gguf_file")


def read_tensor(source: Source, name: str) -> torch.Tensor:
    tensor = source.tensors[name]
    with about(name):
        if isinstance(tensor, SparseTensor):
            rounds = source.quantize_inputs and tensor.coding is not None
            return SparseWeight(tensor.matrices(), tensor.layout, torch_type(tensor.dtype), rounds)
        if isinstance(tensor, TableTensor):
            return TableWeight(tensor.table(), torch_type(tensor.dtype))
        dense: torch.Tensor = as_tensor(tensor.read())
        return dense


def _read_state(source: Source) -> dict[str, torch.Tensor]:
    return {name: read_tensor(source, name) for name in source.tensors}


def read_dense_state(source: Source) -> dict[str, torch.Tensor]:
    return {name: read_tensor(source, name).to_dense() for name in source.tensors}


def _some(names: Collection[str]) -> str:
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return ", ".join(sorted(names)[:3]) + more


def _build(
    model_class: Any,
    config: Any,
    state: dict[str, torch.Tensor],
    must_be_whole: bool,
    **options: Any,
) -> Any:
    """transformers does the loading, since only it knows how each model's names have changed."""
    loading = is_loading.set(True)
    try:
        model, info = model_class.from_pretrained(
            None,
            config=config,
            state_dict=state,
            output_loading_info=True,
            ignore_mismatched_sizes=True,
            **options,
        )
    finally:
        is_loading.reset(loading)
    if mismatched := [name for name, *_ in info["mismatched_keys"]]:
        raise ValueError(f"the shapes of {_some(mismatched)} do not fit the model's configuration")
    if must_be_whole and info["missing_keys"]:
        raise ValueError(f"the checkpoint has no weights for {_some(info['missing_keys'])}")
    return model


def why_not_buildable(source: Source) -> str | None:
    try:
        import transformers
    except ModuleNotFoundError:
        raise ModuleNotFoundError("this needs transformers: pip install 'twofour[torch]'") from None

    if "pretrained_cfg" in source.config:  # timm's, which transformers wraps
        return None if importlib.util.find_spec("timm") else "it needs timm: pip install timm"
    if "model_type" not in source.config:
        return f"{source.folder or 'a lone file'} has no transformers config.json"
    if source.config["model_type"] not in transformers.CONFIG_MAPPING:
        return (
            f"transformers does not know the model type {source.config['model_type']!r}, and "
            "twofour runs no remote code"
        )
    return None


def _class_name(config: Any, folder: Path) -> str:
    is_timm_classifier = config.model_type == "timm_wrapper" and config.num_labels > 0
    default = "AutoModelForImageClassification" if is_timm_classifier else "AutoModel"
    name = str((config.architectures or [default])[0])
    # An embedder's configuration may still name the language model that it was made from.
    return default if name.endswith("LM") and (folder / POOLING).is_file() else name


def from_config(
    source: Source,
    read_state: Callable[[Source], dict[str, torch.Tensor]],
    model_class: Any,
    options: dict[str, Any],
) -> Any:
    folder = source.folder
    if (obstacle := why_not_buildable(source)) or folder is None:
        raise ValueError(
            f"{obstacle}: build the model yourself and pass it, as in load(path, model=skeleton)"
        )
    import transformers

    if source.config.get("quantization_config") or source.config.get("compression_config"):
        raise ValueError(
            f"{folder} has layers that another library quantized, which twofour cannot run"
        )
    options = dict(options)
    loading = {key: options.pop(key) for key in ("dtype",) if key in options}
    config, unused = transformers.AutoConfig.from_pretrained(
        folder, trust_remote_code=False, return_unused_kwargs=True, **options
    )
    if unknown := options.keys() & unused.keys():
        raise TypeError(f"load got the unknown argument {_some(unknown)}")
    # timm writes it twice, and transformers would pass on both.
    (getattr(config, "model_args", None) or {}).pop("num_classes", None)
    chosen = model_class or getattr(
        transformers, _class_name(config, folder), transformers.AutoModel
    )
    if hasattr(chosen, "_model_mapping"):  # an Auto class wants a path; give it the class behind it
        with torch.device("meta"):
            chosen = type(chosen.from_config(config, trust_remote_code=False))

    state = read_state(source)
    dtype = loading.get("dtype") or config.dtype
    if isinstance(dtype := getattr(torch, str(dtype), dtype), torch.dtype):
        for name, tensor in state.items():
            check_fits(name, tensor, dtype, "mask" in name)
    model = _build(chosen, config, state, model_class is None, **loading)
    model.name_or_path = model.config.name_or_path = str(folder)
    if model.can_generate() and (folder / "generation_config.json").is_file():
        model.generation_config = transformers.GenerationConfig.from_pretrained(folder)
    return model


def _fill(model: nn.Module, state: dict[str, torch.Tensor], adapter: str | None = None) -> None:
    """Checks everything first, so that a model which does not fit is left as it was. The
    tensors of `adapter` are not in the state."""
    places = {
        n: t for n, t in model.state_dict(keep_vars=True).items() if adapter not in n.split(".")
    }
    targets: dict[str, torch.Tensor] = {plain_name(name): t for name, t in places.items()}
    supplied = {targets[name]: name for name in state if name in targets}
    missing = [name for name, target in targets.items() if target not in supplied]
    unexpected = state.keys() - targets.keys()
    if (missing or unexpected) and is_transformers_model(model):
        renamed = _build(type(model), model.config, state, True).state_dict(keep_vars=True)
        if renamed.keys() == targets.keys():
            return _fill(model, renamed, adapter)
    if missing:
        raise ValueError(f"the checkpoint has no weights for {_some(missing)}")
    if unexpected:
        raise ValueError(f"the model has no place for {_some(unexpected)}")
    for target, name in supplied.items():
        if state[name].shape != target.shape:
            raise ValueError(
                f"{name} is {list(state[name].shape)} in the checkpoint, but {list(target.shape)} "
                "in the model"
            )

    new: dict[torch.Tensor, torch.Tensor] = {}
    for target, name in supplied.items():
        value, device = state[name].detach(), "cpu" if target.is_meta else target.device
        check_fits(name, value, target.dtype, not isinstance(target, nn.Parameter))
        if isinstance(value, PackedWeight) and isinstance(target, nn.Parameter):
            # Codes and widened values stay as they are stored; narrowing would change them.
            is_kept = target.dtype is torch.float32 or value.quantization
            new[target] = frozen(value.to(device, target.dtype if is_kept else None))
        elif isinstance(target, PackedWeight):
            raise ValueError(f"{name} is dense in the checkpoint, but converted in the model")
        else:
            value = value.to_dense().to(device, target.dtype)
            new[target] = (
                nn.Parameter(value, target.requires_grad)
                if isinstance(target, nn.Parameter)
                else value
            )
    for name, target in places.items():
        prefix, _, attribute = name.rpartition(".")
        setattr(model.get_submodule(prefix), attribute, new[target])


def _fill_wrapped(skeleton: nn.Module, source: Source, stored: dict[str, torch.Tensor]) -> None:
    """Fills the outermost model in `skeleton` that has the stored names, then its wrappers."""
    state = {plain_name(name): tensor for name, tensor in stored.items()}
    wrappers: list[Any] = []
    for model in from_outside_in(skeleton):
        wrappers.append(model)
        if state.keys() & map(plain_name, model.state_dict(keep_vars=True)):
            break
    inner, folder = wrappers.pop(), source.folder or Path()
    adapted = next(filter(has_adapter, wrappers), None) if (folder / ADAPTER).is_dir() else None
    if adapted is None:
        source.check_no_adapter()
    _fill(inner, state, adapted and adapted.active_adapter)
    if adapted is not None:
        adapted.load_adapter(folder / ADAPTER, adapted.active_adapter)
    for model in filter(is_sentence_model, wrappers):
        for index, module in enumerate(list(model)[1:], 1):
            if module.state_dict():
                saved = type(module).load(str(folder / f"{index}_{type(module).__name__}"))
                module.load_state_dict(saved.state_dict())


def _load_served(folder: Path, model_class: Any) -> Any:
    if model_class is not None and not is_sentence_class(model_class):
        raise TypeError("an ONNX model loads by itself, or as a class of sentence-transformers")
    model = ServedModel(folder)
    return model if model_class is None else sentence_model(model_class, folder, model)


def load(
    checkpoint: Model,
    *,
    model: nn.Module | None = None,
    model_class: Any = None,
    quantize_inputs: bool = False,
    trainable: bool = False,
    **options: Any,
) -> Any:
    """The model in a twofour checkpoint (a folder or a Hub name), running on the 2:4 kernels.

    By default it is the transformers class that config.json names. `model_class` picks another,
    such as AutoModel, SentenceTransformer or CrossEncoder. For any other module pass a skeleton as
    `model`; it may be on the meta device, and is filled and returned. `quantize_inputs` makes
    quantized layers round their inputs to int8: faster, and less exact. `trainable` gives ordinary
    float parameters with their masks held, as by `hold_masks`. `options` are `revision`, `token`,
    `cache_dir` and `local_files_only` for the Hub, `dtype`, and overrides of the configuration.

    A folder from `export_onnx` runs in ONNX Runtime, and takes only `model_class`.
    """
    checkpoint = with_hub_options(
        checkpoint, **{key: options.pop(key, None) for key in _HUB_OPTIONS}
    )
    if unknown := options.keys() & _OTHER_HUB_OPTIONS:
        raise TypeError(f"load got the unknown argument {_some(unknown)}")
    if folder := served_folder(checkpoint):
        if model is not None or quantize_inputs or trainable or options:
            raise ValueError(f"{folder} holds an ONNX model, whose settings its export has fixed")
        return _load_served(folder, model_class)
    for_sentences = is_sentence_class(model_class)
    if (model is not None and model_class is not None) or (
        options and (model is not None or for_sentences)
    ):
        raise TypeError("load takes either model, or a model_class of transformers and options")
    if trainable and quantize_inputs:
        raise TypeError("a trainable model has float weights, so it cannot quantize its inputs")
    source, read = open_source(checkpoint), read_dense_state if trainable else _read_state
    if source.manifest is None or source.folder is None:
        raise ValueError(
            f"{checkpoint} is not a twofour checkpoint: make one with `twofour prune` or `twofour "
            "compress`"
        )
    adapter = source.folder / ADAPTER
    if quantize_inputs:
        source = source.quantizing_inputs()
    assert source.folder is not None
    skeleton = sentence_model(model_class, source.folder) if for_sentences else model
    if skeleton is None:
        model = from_config(source, read, model_class, options)
    else:
        _fill_wrapped(model := skeleton, source, read(source))

    for parameter, places in owners(model).items():
        if isinstance(parameter, DenseView):  # transformers cut it across its groups
            dense = nn.Parameter(parameter.to_dense().contiguous())
            for module, attribute in places.values():
                setattr(module, attribute, dense)
        elif isinstance(parameter, PackedWeight):
            for module, attribute in places.values():
                install(module, attribute, parameter)
    (hold_masks if trainable else adopt)(model)
    if skeleton is None and adapter.is_dir():
        import peft

        return peft.PeftModel.from_pretrained(model, adapter)
    return model
