"""Opens a COMET model: hparams.yaml, checkpoints/model.ckpt, and its encoder's tokenizer."""

import importlib
import importlib.util
import pickle
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fusion.errors import FusionError
from fusion.metrics.base import Metric
from fusion.models import Model

if TYPE_CHECKING:
    from fusion.device import Placement

SETTINGS_FILE = "hparams.yaml"
WEIGHTS_FILE = "checkpoints/model.ckpt"

_CLASSES = {
    "regression_metric": ("regression", "RegressionMetric"),
    "referenceless_regression_metric": ("regression", "ReferencelessRegression"),
    "unified_metric": ("unified", "UnifiedMetric"),
    "xcomet_metric": ("xcomet", "XComet"),
}
_ENCODERS = "XLM-RoBERTa", "XLM-RoBERTa-XL", "MiniLM"


def read_hparams(model: Model) -> dict[str, Any]:
    """The model's hparams.yaml, if it describes a model that can be run here."""
    import yaml

    hparams = model.parse(
        SETTINGS_FILE, lambda path: yaml.load(Path(path).read_bytes(), yaml.BaseLoader)
    )
    if not isinstance(hparams, dict) or "class_identifier" not in hparams:
        raise FusionError(f"{model.file(SETTINGS_FILE)} does not hold a COMET model's settings.")
    if not _is_ours(hparams) and not importlib.util.find_spec("comet"):
        raise FusionError(
            f"{model.label} is a {hparams['class_identifier']} on "
            f"{hparams.get('encoder_model', _ENCODERS[0])}, which only unbabel-comet runs. "
            "Install mt-fusion with its comet extra."
        )
    return hparams


def needs_references(hparams: dict[str, Any]) -> bool:
    if hparams["class_identifier"] == "unified_metric":
        return "src" not in hparams.get("input_segments", ["src"])
    return hparams["class_identifier"] in ("regression_metric", "ranking_metric")


def load(model: Model, placement: "Placement", batch_tokens: int | None) -> Metric:
    from fusion.metrics.comet.model import Checkpoint
    from fusion.metrics.engine.weights import Weights
    from fusion.metrics.neural import Vocabulary

    hparams = read_hparams(model)
    path = model.file(WEIGHTS_FILE)
    settings, tensors = _open(path)
    if not _is_ours(hparams):
        from fusion.metrics.comet.unbabel import UnbabelMetric

        return UnbabelMetric(model, path, set(tensors), placement.device)

    module, name = _CLASSES[hparams["class_identifier"]]
    kind = getattr(importlib.import_module(f"fusion.metrics.comet.{module}"), name)
    settings = {**kind.defaults, **settings}
    # Models trained while unbabel-comet ignored this setting are marked as really using softmax.
    if hparams.get("layer_transformation") == "sparsemax_patch":
        settings["layer_transformation"] = "softmax"
    if model.holds("tokenizer.json"):
        encoder = words = model
    else:
        encoder = words = Model.find(settings["pretrained_model"], "config.json")
        if settings["encoder_model"] == "MiniLM":
            words = Model.find("FacebookAI/xlm-roberta-base", "config.json")
    config = encoder.read_json("config.json")
    vocabulary = words.parse("tokenizer.json", Vocabulary.from_json)
    checkpoint = Checkpoint(model, settings, config, Weights(tensors, str(path)), vocabulary)
    metric: Metric = kind(checkpoint, placement, batch_tokens)
    return metric


def _is_ours(hparams: dict[str, Any]) -> bool:
    encoder = hparams.get("encoder_model", _ENCODERS[0])
    return hparams["class_identifier"] in _CLASSES and encoder in _ENCODERS


def _open(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """A checkpoint's settings and tensors."""
    import torch

    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
        return checkpoint["hyper_parameters"], checkpoint["state_dict"]
    except pickle.UnpicklingError as error:
        raise FusionError(
            f"{path} holds more than weights and settings. Opening it could run code, so it was "
            "not opened. Save its state_dict and hyper_parameters as plain dictionaries."
        ) from error
    except (RuntimeError, OSError, KeyError) as error:
        raise FusionError(f"{path} is damaged or not a COMET checkpoint: {error}") from error
