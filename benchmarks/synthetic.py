"""A model of CometKiwi's shape, a tokenizer and text, all made on the spot with no download."""

import random
import statistics
from collections.abc import Sequence
from itertools import product

import torch
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
from transformers import XLMRobertaConfig, XLMRobertaModel

from fusion.device import Placement
from fusion.metrics.comet.model import Checkpoint
from fusion.metrics.comet.unified import UnifiedMetric
from fusion.metrics.engine.weights import Weights
from fusion.metrics.neural import Vocabulary
from fusion.models import Model
from fusion.search.rows import Pool

LARGE = {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16}
SMALL = {"hidden_size": 64, "num_hidden_layers": 3, "num_attention_heads": 4}

_SYLLABLES = ["".join(letters) for letters in product("bdfgklmnprstvz", "aeiou")]
_STEMS = ["".join(syllables) for syllables in product(_SYLLABLES, repeat=2)]


def spread_scores(weight: torch.Tensor, bias: torch.Tensor, scores: Sequence[float]) -> None:
    """Rescales a head's last layer so that these scores spread as CometKiwi's do, about 0.75."""
    factor = 0.1 / statistics.stdev(scores)
    weight.mul_(factor)
    bias.sub_(statistics.mean(scores)).mul_(factor).add_(0.75)


def vary_norms(model: torch.nn.Module) -> None:
    """As built, all norms are alike and all biases 0, so a mix-up between them would not show."""
    for name, parameter in model.named_parameters():
        if "norm" in name.lower() or name.endswith(".bias"):
            parameter.data += torch.randn_like(parameter) / 20


def make_tokenizer() -> Tokenizer:
    """A unigram model, as XLM-R's is."""
    special = ["<s>", "<pad>", "</s>", "<unk>"]
    pieces = [*(f"▁{stem}" for stem in _STEMS), *_SYLLABLES, "▁", *map(chr, range(33, 127))]
    tokenizer = Tokenizer(models.Unigram([(piece, -8.0) for piece in special + pieces], unk_id=3))
    tokenizer.normalizer = normalizers.NFKC()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
    )
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    return tokenizer


def make_pools(count: int, seed: int = 0) -> list[Pool]:
    """Five candidates that differ in a few places, at WMT22's 53 tokens a pair."""
    rng = random.Random(seed)

    def word() -> str:
        return rng.choice(_STEMS) + (rng.choice(_SYLLABLES) if rng.random() < 0.45 else "")

    pools = []
    for row in range(count):
        length = min(3 + int(rng.gammavariate(2.5, 5.8)), 100)
        slots = [[word(), word(), word(), ""] for _ in range(length)]
        candidates = [
            " ".join(filter(None, (rng.choices(slot, [90, 5, 3, 2])[0] for slot in slots)))
            for _ in range(5)
        ]
        pools.append(Pool(row, " ".join(word() for _ in slots), candidates, [False] * 5))
    return pools


class PaddedKiwi(torch.nn.Module):
    """transformers' encoder run as unbabel-comet runs it: padded, with every hidden state kept."""

    def __init__(self, shape: dict[str, int]) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.tokenizer = make_tokenizer()
        self.tokenizer.enable_padding(pad_id=1)
        width = shape["hidden_size"]
        self.config = XLMRobertaConfig(
            vocab_size=250_002 if shape == LARGE else self.tokenizer.get_vocab_size(),
            intermediate_size=4 * width,
            max_position_embeddings=514,
            type_vocab_size=1,
            layer_norm_eps=1e-5,
            initializer_range=0.64 / width**0.5,
            **shape,
        )
        self.encoder = XLMRobertaModel(self.config, add_pooling_layer=False)
        self.scalars = torch.nn.Parameter(torch.randn(shape["num_hidden_layers"] + 1) / 2)
        sizes = [width, 3 * width, width, 1]
        self.head = torch.nn.ModuleList(map(torch.nn.Linear, sizes, sizes[1:]))
        self.settings = {
            "class_identifier": "unified_metric",
            "input_segments": ["mt", "src"],
            "layer_transformation": "softmax",
            "layer_norm": False,
            "hidden_sizes": sizes[1:3],
        }
        self.eval().requires_grad_(False)
        pools = make_pools(64, seed=1)
        scores = self.score([pool.source for pool in pools], [pool.candidates[0] for pool in pools])
        spread_scores(self.head[-1].weight, self.head[-1].bias, scores)

    @torch.inference_mode()
    def score(self, sources: list[str], texts: list[str], batch_size: int = 16) -> list[float]:
        order = sorted(range(len(sources)), key=lambda row: len(sources[row]))
        outputs = []
        for start in range(0, len(order), batch_size):
            pairs = [(texts[row], sources[row]) for row in order[start : start + batch_size]]
            rows = [encoding.ids for encoding in self.tokenizer.encode_batch(pairs)]
            ids = torch.tensor(rows).to(self.scalars.device, non_blocking=True)
            states = self.encoder(ids, ids != 1, output_hidden_states=True).hidden_states
            shares = self.scalars.softmax(0)
            features = sum(w * state for w, state in zip(shares, states, strict=True))[:, 0]
            for layer in self.head[:-1]:
                features = layer(features).tanh()
            outputs.append(self.head[-1](features)[:, 0])
        scores = dict(zip(order, torch.cat(outputs).tolist(), strict=True))
        return [scores[row] for row in range(len(order))]

    def comet_weights(self) -> dict[str, torch.Tensor]:
        """The weights under the names that a COMET checkpoint gives them."""
        weights = {f"encoder.model.{k}": v for k, v in self.encoder.state_dict().items()}
        for index, layer in enumerate(self.head):
            weights |= {f"estimator.ff.{3 * index}.{k}": v for k, v in layer.state_dict().items()}
        for index, scalar in enumerate(self.scalars.cpu().split(1)):
            weights[f"layerwise_attention.scalar_parameters.{index}"] = scalar.clone()
        return {**weights, "layerwise_attention.gamma": torch.ones(1)}

    def packed(
        self,
        placement: Placement,
        batch_tokens: int | None = None,
        tokenizer: Tokenizer | None = None,
    ) -> UnifiedMetric:
        """The same model on our engine."""
        weights = Weights(self.comet_weights(), "the synthetic model")
        model, config = Model("synthetic", "0"), self.config.to_dict()
        vocabulary = Vocabulary.of(tokenizer or make_tokenizer())
        checkpoint = Checkpoint(model, self.settings, config, weights, vocabulary)
        return UnifiedMetric(checkpoint, placement, batch_tokens)
