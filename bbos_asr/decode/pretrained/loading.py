"""Loading a checkpoint with transformers, onto a device, without running any code of its own."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from bbos_asr.decode.pretrained.checkpoint import SAFE_WEIGHTS, Checkpoint
from bbos_asr.errors import InputError, is_out_of_memory, require

# Before this release, even `torch.load(weights_only=True)` could be made to run code.
_FIRST_SAFE_TORCH = "2.6"
# torch 2.1 renamed the two parts of a weight-normalised layer.
_NEW_NAMES = {
    "weight_g": "parametrizations.weight.original0",
    "weight_v": "parametrizations.weight.original1",
}
_FOR_TRAINING_ONLY = "masked_spec_embed"


def load_network(checkpoint: Checkpoint, auto_class: str, role: str, device: str) -> Any:
    """The model that a class such as `AutoModelForCTC` makes of a checkpoint, ready to run.

    `role` says in an error what the model should have been.
    """
    torch = require("torch", "neural")
    target = _checked_device(device)
    fetch_weights(checkpoint)
    network, report = load_part(
        checkpoint,
        auto_class,
        role,
        use_safetensors=any(checkpoint.folder.glob(SAFE_WEIGHTS)),
        torch_dtype=torch.float32,
        attn_implementation="eager",  # left open, the configuration may name a kernel to download
        output_loading_info=True,
    )
    if missing := _still_missing(network, checkpoint, report["missing_keys"]):
        raise InputError(
            f"this is not {role}: it lacks the weights {missing[0]}. Name a model trained as one.",
            checkpoint.name,
        )
    network.eval().requires_grad_(False)
    if target.type == "cpu" and torch.backends.mkldnn.is_available():
        _multiply_with_onednn(network)
    return network.to(target)


def fetch_weights(checkpoint: Checkpoint) -> None:
    """Download what loading needs, in a form that the installed torch reads safely."""
    checkpoint.fetch(may_unpickle=require("torch", "neural").__version__ >= _FIRST_SAFE_TORCH)


def load_part(checkpoint: Checkpoint, auto_class: str, role: str, **options: Any) -> Any:
    """What a class such as `AutoTokenizer` loads from a checkpoint that has been fetched."""
    transformers = require("transformers", "neural")
    with used_as(role, checkpoint):
        return getattr(transformers, auto_class).from_pretrained(
            str(checkpoint.folder), trust_remote_code=False, local_files_only=True, **options
        )


@contextmanager
def used_as(role: str, checkpoint: Checkpoint) -> Iterator[None]:
    """Turn what goes wrong in loading a model, or in first running it, into one message."""
    transformers = require("transformers", "neural")
    try:
        with _quiet(transformers.logging):
            yield
    except Exception as error:  # each architecture and tokenizer fails in its own way
        if is_out_of_memory(error):
            raise
        if "trust_remote_code" in str(error):
            fault = "the model needs code from its own repository, which is never run"
        else:
            reason = str(error).strip().partition("\n")[0].rstrip(".")
            fault = f"transformers {transformers.__version__} cannot run this as {role} ({reason})"
        raise InputError(f"{fault}. Name another model.", checkpoint.name) from error


@contextmanager
def _quiet(logging: Any) -> Iterator[None]:
    """transformers warns of weights that are not missing. `load_network` checks for itself."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            yield
    finally:
        logging.set_verbosity(verbosity)


def _checked_device(device: str) -> Any:
    torch = require("torch", "neural")
    try:
        return torch.zeros(1, device=device).device
    except Exception as error:  # a build without the device fails an assertion or an import
        reason = str(error).strip().partition("\n")[0].partition(". ")[0]
        raise InputError(f"torch cannot use the device {device} ({reason}). Try cpu.") from error


def _still_missing(network: Any, checkpoint: Checkpoint, missing: list[str]) -> list[str]:
    """Of the weights that transformers left random, those that cannot be made good.

    transformers 4.44 does not translate `_NEW_NAMES`. A new torch reads the old names by itself,
    and for an old torch the new names are read here.
    """
    harmless = (_FOR_TRAINING_ONLY, *_NEW_NAMES.values())
    left = {name for name in missing if not name.endswith(harmless)}
    for path in checkpoint.folder.glob(SAFE_WEIGHTS):
        with require("safetensors", "neural").safe_open(str(path), "pt") as stored:
            for name in list(left):
                layer, _, part = name.rpartition(".")
                if (new_name := f"{layer}.{_NEW_NAMES.get(part)}") in set(stored.keys()):
                    network.get_parameter(name).data.copy_(stored.get_tensor(new_name))
                    left.remove(name)
    return sorted(left)


def _multiply_with_onednn(network: Any) -> None:
    """Send the linear layers through oneDNN, at the same precision.

    On AMD processors it is two to four times as fast as MKL, which torch would use.
    """
    torch = require("torch", "neural")
    transposed = require("transformers.pytorch_utils", "neural").Conv1D  # GPT-2's linear layer
    for layer in network.modules():
        if type(layer) is transposed:
            layer.weight.data = layer.weight.data.T.contiguous()
        if type(layer) in (transposed, torch.nn.Linear):
            layer.forward = functools.partial(_onednn_linear, torch.nn.functional.linear, layer)


def _onednn_linear(linear: Any, layer: Any, inputs: Any) -> Any:
    if not inputs.numel():  # an expert that no token was routed to
        return linear(inputs, layer.weight, layer.bias)
    rows = inputs.reshape(-1, inputs.shape[-1]).to_mkldnn()
    return linear(rows, layer.weight, layer.bias).to_dense().reshape(*inputs.shape[:-1], -1)
