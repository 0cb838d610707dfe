"""The GPU's kernels against transformers: on a GPU if there is one, or in Triton's interpreter."""

import os
from itertools import pairwise

import pytest
import torch

from benchmarks.padded import PaddedBleurt, PaddedMetricX
from benchmarks.synthetic import PaddedKiwi, make_pools, make_tokenizer
from benchmarks.wmt import distinct_pairs
from fusion.device import Placement
from fusion.metrics.engine import kernels
from fusion.metrics.neural import Vocabulary

CUDA = torch.cuda.is_available()
SOURCES, TEXTS = distinct_pairs(make_pools(2))
PAIRS = [*SOURCES, "baba " * 70, ""], [*TEXTS, "dada fafa " * 30, ""]


@pytest.fixture(scope="module")
def model():
    """Neither its width nor its head size is a power of two."""
    return PaddedKiwi({"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2})


@pytest.mark.skipif(
    "TRITON_INTERPRET" not in os.environ, reason="the kernels run on the GPU instead"
)
def test_the_triton_kernels_in_the_interpreter(model, monkeypatch):
    triton_kernels = pytest.importorskip(
        "fusion.metrics.engine.triton_kernels", reason="needs Triton"
    )
    monkeypatch.setattr(kernels, "_triton_kernels", lambda placement: triton_kernels)
    scores = model.packed(Placement.choose("cpu", "fp32")).score(*PAIRS)
    assert scores == pytest.approx(model.score(*PAIRS), abs=2e-5)


def test_flash_attention_is_given_the_right_bounds(model, monkeypatch):
    """Its kernel needs a GPU, so attention over the bounds that it is given stands in for it."""

    def by_bounds(query, key, value, query_bounds, key_bounds, longest_query, longest_key):
        assert query_bounds.dtype == key_bounds.dtype == torch.int32
        assert (longest_query, longest_key) == (query_bounds.diff().max(), key_bounds.diff().max())
        outputs = []
        for (a, b), (c, d) in zip(pairwise(query_bounds), pairwise(key_bounds), strict=True):
            parts = (part.transpose(0, 1) for part in (query[a:b], key[c:d], value[c:d]))
            outputs.append(torch.nn.functional.scaled_dot_product_attention(*parts).transpose(0, 1))
        return torch.cat(outputs)

    monkeypatch.setattr("torch.nn.attention.varlen.varlen_attn", by_bounds)
    monkeypatch.setattr(kernels, "_has_tensor_core_attention", lambda placement: True)
    monkeypatch.setattr(kernels, "_triton_kernels", lambda placement: None)
    metric = model.packed(Placement.choose("cpu", "fp32"))
    assert metric.score(*PAIRS) == pytest.approx(model.score(*PAIRS), abs=2e-5)


@pytest.mark.skipif(not CUDA, reason="needs a GPU")
@pytest.mark.parametrize("with_triton", [True, False])
@pytest.mark.parametrize(
    ("precision", "tolerance"), [("fp32", 2e-5), ("fp16", 0.01), ("bf16", 0.05)]
)
def test_scores_on_a_gpu(model, monkeypatch, with_triton, precision, tolerance):
    if not with_triton:
        monkeypatch.setattr(kernels, "_triton_kernels", lambda placement: None)
    metric = model.packed(Placement.choose("cuda", precision))
    assert metric.score(*PAIRS) == pytest.approx(model.score(*PAIRS), abs=tolerance)
    assert 0 < metric.noise < tolerance


@pytest.mark.parametrize("kind", [PaddedMetricX, PaddedBleurt])
def test_the_other_models_on_the_triton_kernels(monkeypatch, kind):
    triton_kernels = pytest.importorskip("fusion.metrics.engine.triton_kernels")
    monkeypatch.setattr(kernels, "_triton_kernels", lambda placement: triton_kernels)
    sources, texts = PAIRS
    rows = list(zip(sources, texts, sources, strict=True))
    model = kind(kind.SMALL, Vocabulary.of(make_tokenizer()), rows)
    metric = model.packed(Placement.choose("auto", "bf16" if CUDA else "fp32"))
    tolerance = max(metric.scale) * (0.05 if CUDA else 2e-5)
    assert metric.score(sources, texts, sources) == pytest.approx(model.score(rows), abs=tolerance)
