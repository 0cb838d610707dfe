"""MetricX and BLEURT against transformers, on small random models in folders as published."""

import json
import shutil
import statistics

import pytest
import sentencepiece
import torch
from safetensors.torch import save_file

import fusion
from benchmarks.padded import PaddedBleurt, PaddedMetricX
from benchmarks.synthetic import make_pools
from fusion.metrics.neural import Vocabulary

POOLS = make_pools(12)
ROWS = [
    *((pool.source, *pool.candidates[:2]) for pool in POOLS),
    ("", "", ""),
    ("これはテストです", "🙂", "  spaced\tout "),
    # Past each model's limit, with either text the longer and with both as long.
    ("baba", "dada fafa " * 500, "gaga " * 40),
    ("baba", "dada " * 40, "gaga fafa " * 500),
    ("baba", "dada " * 400, "dada " * 400),
]
SOURCES, TEXTS, REFERENCES = map(list, zip(*ROWS, strict=True))


@pytest.fixture(scope="module")
def pieces(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("pieces") / "pieces"
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(pool.source for pool in make_pools(200)),
        model_prefix=prefix,
        vocab_size=200,
        control_symbols=["[CLS]", "[SEP]"],
        minloglevel=2,
    )
    return f"{prefix}.model"


def publish(kind, folder, pieces, name):
    model = kind(kind.SMALL, Vocabulary.from_sentencepiece(pieces), ROWS[:12])
    shutil.copy(pieces, folder / name)
    (folder / "config.json").write_text(json.dumps(model.config))
    torch.save(model.published_weights(), folder / "pytorch_model.bin")
    return model, folder


@pytest.fixture(scope="module")
def metricx(pieces, tmp_path_factory):
    return publish(PaddedMetricX, tmp_path_factory.mktemp("metricx-24-"), pieces, "spiece.model")


@pytest.fixture(scope="module")
def bleurt(pieces, tmp_path_factory):
    return publish(PaddedBleurt, tmp_path_factory.mktemp("tiny"), pieces, "spm.model")


@pytest.mark.parametrize("references", [REFERENCES, None], ids=["reference", "none"])
def test_metricx_matches(metricx, references):
    model, folder = metricx
    expected = model.score(list(zip(SOURCES, TEXTS, references or [None] * len(ROWS), strict=True)))
    assert statistics.stdev(expected) > 1
    scores = fusion.load_metric(folder).score(SOURCES, TEXTS, references)
    assert scores == pytest.approx(expected, abs=1e-4)


def test_bleurt_matches(bleurt):
    model, folder = bleurt
    expected = model.score(ROWS)
    assert statistics.stdev(expected) > 0.05
    scores = fusion.load_metric(folder).score(SOURCES, TEXTS, REFERENCES)
    assert scores == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", ["metricx", "bleurt"])
def test_several_references_give_the_mean(request, name):
    metric = fusion.load_metric(request.getfixturevalue(name)[1])
    each = [metric.score(["baba"], ["dada"], [reference])[0] for reference in REFERENCES[:3]]
    assert metric.score(["baba"], ["dada"], [REFERENCES[:3]]) == pytest.approx(
        [sum(each) / 3], 1e-4
    )
    assert metric.noise < 1e-5


def test_weights_may_be_in_shards(bleurt, tmp_path):
    model, folder = bleurt
    copy = shutil.copytree(folder, tmp_path / "copy", ignore=shutil.ignore_patterns("*.bin"))
    with pytest.raises(fusion.FusionError, match=r"has no model\.safetensors"):
        fusion.load_metric(copy)
    weights = model.published_weights()
    files = {name: f"part-{number % 2}.safetensors" for number, name in enumerate(weights)}
    for file in set(files.values()):
        save_file({name: weights[name] for name in files if files[name] == file}, copy / file)
    (copy / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    scores = fusion.load_metric(copy).score(SOURCES, TEXTS, REFERENCES)
    assert scores == pytest.approx(model.score(ROWS), abs=1e-5)


def test_a_search_lowers_metricx_and_reads_the_pool_only_when_asked(metricx):
    metric = fusion.load_metric(metricx[1])
    source, pool = POOLS[0].source, POOLS[0].candidates

    def refine(**settings):
        return fusion.refine([source], [pool], metric=metric, guards=False, **settings)[0]

    assert refine(method="rerank").score == pytest.approx(
        1 - min(metric.score([source] * 5, pool)) / 25, abs=1e-5
    )
    fused = refine()
    assert fused.score > fused.base_score
    assert metric.score([source], [fused.translation]) == pytest.approx(
        [25 * (1 - fused.score)], 1e-4
    )
    risk = min(metric.score([source] * 5, pool, [pool] * 5))
    assert refine(method="mbr").score == pytest.approx(1 - risk / 25, abs=1e-5)
    assert refine(against_pool=True).base_score == pytest.approx(1 - risk / 25, abs=1e-5)


def test_mistakes_get_a_plain_message(metricx, bleurt, cli, corpus, tmp_path):
    score = "score source.en --translations a.de --metric"
    assert "needs --references" in cli(score, bleurt[1]).refusal()
    assert "overflows in fp16" in cli(score, metricx[1], "--precision", "fp16").refusal()
    assert "cannot aggregate" in cli(f"refine {corpus} --aggregate --metric", bleurt[1]).refusal()
    shutil.copytree(metricx[1], tmp_path / "metricx-23-large")
    assert "neither MetricX-24" in cli(score, "metricx-23-large").refusal()
