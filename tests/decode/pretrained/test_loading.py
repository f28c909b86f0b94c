"""Loading a checkpoint runs none of its code, and leaves no weight random."""

import json

import numpy as np
import pytest

from bbos_asr.decode.pretrained.checkpoint import Checkpoint
from bbos_asr.decode.pretrained.loading import load_network
from bbos_asr.errors import InputError
from tests.decode.pretrained.tiny import save_ctc_model


@pytest.fixture
def network(tmp_path, library):
    library("transformers")
    return save_ctc_model(tmp_path, num_hidden_layers=1)


def load(folder, device="cpu"):
    return load_network(Checkpoint.find(folder), "AutoModelForCTC", "a CTC model", device)


def rewrite_weights(folder, rename):
    from safetensors.torch import load_file, save_file

    weights = load_file(folder / "model.safetensors")
    renamed = {rename(name): value.clone() for name, value in weights.items() if rename(name)}
    save_file(renamed, folder / "model.safetensors", {"format": "pt"})


@pytest.mark.parametrize("saved_by", ["torch 1", "torch 2"])
def test_weight_norm_loads_under_either_name(network, tmp_path, library, saved_by):
    def rename(name):
        for number, old in enumerate(["weight_g", "weight_v"]):
            names = [old, f"parametrizations.weight.original{number}"]
            name = name.replace(*(names if saved_by == "torch 2" else names[::-1]))
        return name

    rewrite_weights(tmp_path, rename)
    samples = library("torch").rand(1, 4000)
    expected = network(samples).logits.detach()
    np.testing.assert_allclose(load(tmp_path)(samples).logits, expected, atol=1e-3)


def test_a_model_without_its_head_is_refused(network, tmp_path):
    rewrite_weights(tmp_path, lambda name: "lm_head" not in name and name)
    with pytest.raises(InputError, match="not a CTC model: it lacks the weights lm_head"):
        load(tmp_path)


def test_a_models_own_code_is_not_run(network, tmp_path):
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = {"AutoConfig": "own.Config", "AutoModelForCTC": "own.Model"}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    with pytest.raises(InputError, match="needs code from its own repository"):
        load(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_a_pickle_is_not_run(network, tmp_path, library):
    class Marker:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    (tmp_path / "model.safetensors").unlink()
    library("torch").save(Marker(), tmp_path / "pytorch_model.bin")
    with pytest.raises(InputError, match=r"safetensors|Weights only"):
        load(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("device", ["gpu", "cuda:99"])
def test_a_missing_device_is_named(network, tmp_path, device):
    with pytest.raises(InputError, match=f"cannot use the device {device}"):
        load(tmp_path, device)


def test_what_is_no_model_is_named(tmp_path, library):
    library("huggingface_hub")
    with pytest.raises(InputError, match=r"there is no config\.json"):
        Checkpoint.find(tmp_path)
    with pytest.raises(InputError, match="this is no folder"):
        Checkpoint.find(tmp_path / "mistyped")
