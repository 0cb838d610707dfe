"""Opens a COMET model: hparams.yaml, checkpoints/model.ckpt, and its encoder's tokenizer."""

import pickle
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fusion.errors import FusionError
from fusion.models import Model

if TYPE_CHECKING:
    from fusion.device import Placement
    from fusion.metrics.comet import UnifiedMetric

SETTINGS_FILE = "hparams.yaml"
_WEIGHTS_FILE = "checkpoints/model.ckpt"


def read_hparams(model: Model) -> dict[str, Any]:
    """The model's hparams.yaml, if it describes a model that we can run."""
    import yaml

    hparams = model.parse(
        SETTINGS_FILE, lambda path: yaml.load(Path(path).read_bytes(), yaml.BaseLoader)
    )
    if not isinstance(hparams, dict) or "class_identifier" not in hparams:
        raise FusionError(f"{model.file(SETTINGS_FILE)} does not hold a COMET model's settings.")
    kind = hparams["class_identifier"], hparams.get("encoder_model", "XLM-RoBERTa")
    if kind != ("unified_metric", "XLM-RoBERTa"):
        raise FusionError(
            f"{model.label} is a {kind[0]} on {kind[1]}. The COMET models supported are those "
            "of class unified_metric on XLM-RoBERTa, such as Unbabel/wmt22-cometkiwi-da."
        )
    return hparams


def load(model: Model, placement: "Placement", batch_tokens: int | None) -> "UnifiedMetric":
    import torch
    from tokenizers import Tokenizer

    from fusion.metrics.comet import DEFAULTS, UnifiedMetric
    from fusion.metrics.weights import Weights

    hparams = read_hparams(model)
    path = model.file(_WEIGHTS_FILE)
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
        settings, tensors = {**DEFAULTS, **checkpoint["hyper_parameters"]}, checkpoint["state_dict"]
    except pickle.UnpicklingError as error:
        raise FusionError(
            f"{path} holds more than weights and settings. Opening it could run code, so it was "
            "not opened. Save its state_dict and hyper_parameters as plain dictionaries."
        ) from error
    except (RuntimeError, OSError, KeyError) as error:
        raise FusionError(f"{path} is damaged or not a COMET checkpoint: {error}") from error
    # Models trained while unbabel-comet ignored this setting are marked as really using softmax.
    if hparams.get("layer_transformation") == "sparsemax_patch":
        settings["layer_transformation"] = "softmax"

    if model.folder and (model.folder / "tokenizer.json").exists():
        encoder = model
    else:
        encoder = Model.find(settings["pretrained_model"], "config.json")
    config = encoder.read_json("config.json")
    tokenizer = encoder.parse("tokenizer.json", Tokenizer.from_file)
    weights = Weights(tensors, str(path))
    return UnifiedMetric(model, settings, config, weights, tokenizer, placement, batch_tokens)
