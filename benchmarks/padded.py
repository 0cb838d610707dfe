"""MetricX and BLEURT with random weights, run by transformers on padded batches."""

from collections.abc import Callable, Sequence
from itertools import batched

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import MT5Config, MT5Model, RemBertConfig, RemBertForSequenceClassification

from benchmarks.synthetic import spread_scores, vary_norms
from fusion.device import Placement
from fusion.metrics.bleurt import Bleurt
from fusion.metrics.engine.weights import Weights
from fusion.metrics.metricx import MetricX
from fusion.metrics.neural import NeuralMetric, Vocabulary
from fusion.models import Model

Rows = Sequence[tuple[str, str, str | None]]
"""Each row's source, translation and reference."""


class Padded(torch.nn.Module):
    ours: Callable[..., NeuralMetric]
    vocabulary: Vocabulary
    config: dict[str, object]

    @torch.inference_mode()
    def score(self, rows: Rows, batch_size: int = 16, by_length: bool = True) -> list[float]:
        inputs = self.inputs(rows)
        order = sorted(range(len(rows)), key=lambda row: by_length and len(inputs[row][0]))
        device, outputs = next(self.parameters()).device, []
        for batch in batched(order, batch_size):
            columns = zip(*(map(torch.tensor, inputs[row]) for row in batch), strict=True)
            padded = (pad_sequence(column, batch_first=True) for column in columns)
            outputs.append(self(*(column.to(device, non_blocking=True) for column in padded)))
        scores = dict(zip(order, torch.cat(outputs).tolist(), strict=True))
        return [scores[row] for row in range(len(rows))]

    def packed(self, placement: Placement) -> NeuralMetric:
        """The same model on our engine."""
        weights = Weights(self.published_weights(), "the synthetic model")
        return self.ours(Model("synthetic", "0"), self.config, weights, self.vocabulary, placement)


class PaddedMetricX(Padded):
    ours = MetricX
    LARGE = (("d_model", 1024), ("d_ff", 2816), ("num_layers", 24), ("num_heads", 16))
    SMALL = (("d_model", 24), ("d_ff", 40), ("num_layers", 2), ("num_heads", 3), ("d_kv", 12))

    def __init__(self, shape: tuple, vocabulary: Vocabulary, rows: Rows) -> None:
        """The head is scaled to spread the scores of `rows`."""
        super().__init__()
        torch.manual_seed(0)
        config = MT5Config(**dict(shape), num_decoder_layers=None, use_cache=False)
        self.vocabulary, self.model = vocabulary, MT5Model(config)
        self.config = {**config.to_dict(), "tie_word_embeddings": False}
        self.lm_head = torch.nn.Linear(config.d_model, config.vocab_size, bias=False)
        self.eval().requires_grad_(False)
        vary_norms(self)
        biases = self.model.encoder.block[0].layer[0].SelfAttention.relative_attention_bias
        biases.weight.normal_()
        states = []
        with self.lm_head.register_forward_hook(lambda *call: states.append(call[1][0][:, 0])):
            self.score(rows)
        states = torch.cat(states)
        mean, readout = states.mean(0), self.lm_head.weight[250_089]
        readout -= mean * (readout @ mean) / (mean @ mean)
        readout *= 3 / (states @ readout).std()
        readout += mean * 8 / (mean @ mean)

    def inputs(self, rows: Rows) -> list[tuple[list[int], ...]]:
        prompts = [
            f"source: {source} candidate: {text}"
            + ("" if reference is None else f" reference: {reference}")
            for source, text, reference in rows
        ]
        cut = [ids[: 1536 - 1] for ids in self.vocabulary.encode(prompts)]
        return [(ids, [1] * len(ids)) for ids in cut]

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        states = self.model(ids, mask, torch.zeros_like(ids[:, :1])).last_hidden_state
        return self.lm_head(states)[:, 0, 250_089].clamp(0, 25)

    def published_weights(self) -> dict[str, Tensor]:
        return {**self.model.state_dict(), "lm_head.weight": self.lm_head.weight}


class PaddedBleurt(Padded):
    ours = Bleurt
    LARGE = ()  # RemBERT's defaults are BLEURT-20's shape
    SMALL = (
        *(("hidden_size", 48), ("intermediate_size", 64), ("input_embedding_size", 16)),
        *(("num_hidden_layers", 2), ("num_attention_heads", 2), ("initializer_range", 0.2)),
    )

    def __init__(self, shape: tuple, vocabulary: Vocabulary, rows: Rows) -> None:
        super().__init__()
        torch.manual_seed(0)
        config = RemBertConfig(**dict(shape), num_labels=1)
        self.vocabulary, self.model = vocabulary, RemBertForSequenceClassification(config)
        embedding = {"embedding_size": config.input_embedding_size}
        self.config = {**config.to_dict(), **embedding, "model_type": "bleurt"}
        self.eval().requires_grad_(False)
        vary_norms(self)
        spread_scores(self.model.classifier.weight, self.model.classifier.bias, self.score(rows))

    def inputs(self, rows: Rows) -> list[tuple[list[int], ...]]:
        encode, start, end = self.vocabulary
        _, texts, references = map(list, zip(*rows, strict=True))
        inputs = []
        for text, reference in zip(encode(texts), encode(references), strict=True):
            while len(text) + len(reference) > 509:
                (reference if len(reference) > len(text) else text).pop()
            ids = [start, *reference, end, *text, end]
            inputs.append((ids, [1] * len(ids), [0] * (len(reference) + 2) + [1] * (len(text) + 1)))
        return inputs

    def forward(self, ids: Tensor, mask: Tensor, types: Tensor) -> Tensor:
        return self.model(ids, mask, types).logits[:, 0]

    def published_weights(self) -> dict[str, Tensor]:
        return {
            name.replace("rembert.", "bleurt.").replace("hidden_mapping_in", "projection"): weight
            for name, weight in self.model.state_dict().items()
        }
