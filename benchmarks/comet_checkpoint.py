"""Has unbabel-comet build and save a checkpoint with a random head.

CometKiwi is gated. A checkpoint of its shape has the same arithmetic and the same cost, though its
scores mean nothing.

    python -m benchmarks.comet_checkpoint DATA FOLDER
"""

import argparse
from pathlib import Path
from typing import Any

import pytorch_lightning as lightning
import torch
import yaml

from benchmarks.synthetic import spread_scores, vary_norms
from benchmarks.wmt import read_pools
from fusion.metrics.comet.unbabel import models

_MIX = {"layer_transformation": "softmax", "layer_norm": False}
KINDS = {
    "kiwi": (models.UnifiedMetric, {**_MIX, "input_segments": ["mt", "src"]}),
    "comet": (models.RegressionMetric, _MIX),
    "referenceless": (models.ReferencelessRegression, _MIX),
    "xcomet": (models.XCOMETMetric, _MIX),
    "ranking": (models.RankingMetric, _MIX),
}


def predict(
    model: models.CometModel, samples: list[dict[str, str]], batch_size: int = 16
) -> list[float]:
    return model.predict(samples, batch_size=batch_size, gpus=0, progress_bar=False).scores


def _spread_head(model: models.CometModel, samples: list[dict[str, str]]) -> None:
    last = [module for module in model.estimator.ff if isinstance(module, torch.nn.Linear)][-1]
    # Taken before any final activation, which would hide how far the layer has to move.
    outputs: list[float] = []
    with last.register_forward_hook(lambda *call: outputs.extend(call[-1][:, 0].tolist())):
        predict(model, samples)
    spread_scores(last.weight, last.bias, outputs)


def build(folder: Path, samples: list[dict[str, str]], kind: str = "kiwi", **settings: Any) -> Path:
    """Returns the checkpoint's path. The head is scaled to spread the samples' scores."""
    torch.manual_seed(0)
    model_class, defaults = KINDS[kind]
    model = model_class(**{**defaults, **settings})
    if not model.hparams.load_pretrained_weights:
        vary_norms(model.encoder)
    with torch.no_grad():
        # As built, the scalars are all 0, where softmax and sparsemax agree.
        if mix := model.layerwise_attention:
            for scalar in mix.scalar_parameters:
                scalar.normal_(0, 0.5)
            mix.gamma.fill_(1.3)
        if kind != "ranking":
            _spread_head(model, samples)
    trainer = lightning.Trainer(accelerator="cpu", logger=False, enable_checkpointing=False)
    trainer.strategy.connect(model)
    path = folder / "checkpoints" / "model.ckpt"
    trainer.save_checkpoint(path, weights_only=True)
    (folder / "hparams.yaml").write_text(yaml.safe_dump(dict(model.hparams)))
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a WMT folder")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--encoder", default="FacebookAI/xlm-roberta-large")
    parser.add_argument("--kind", choices=["kiwi", "comet"], default="kiwi")
    arguments = parser.parse_args()
    samples = [
        {"src": pool.source, "mt": text, "ref": pool.candidates[0]}
        for pool in read_pools(arguments.data, sentences=16)
        for text in dict.fromkeys(pool.candidates)
    ]
    print(build(arguments.folder, samples, arguments.kind, pretrained_model=arguments.encoder))
