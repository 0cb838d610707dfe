"""The packed encoder against transformers. test_comet_oracle.py holds it against unbabel-comet."""

import shutil
import sys

import pytest
import torch
import transformers

import fusion
from benchmarks.measure import largest_difference
from benchmarks.synthetic import make_pools
from benchmarks.wmt import distinct_pairs
from fusion.metrics.engine import kernels

PAIRS = distinct_pairs(make_pools(30))


@pytest.mark.parametrize(
    ("precision", "tolerance"), [("fp32", 2e-5), ("fp16", 0.01), ("bf16", 0.03)]
)
def test_scores_match_a_padded_forward_pass(kiwi, padded, precision, tolerance):
    metric, expected = fusion.load_metric(kiwi, precision=precision), padded.score(*PAIRS)
    assert max(expected) - min(expected) > 0.3
    assert metric.score(*PAIRS) == pytest.approx(expected, abs=tolerance)
    assert metric.signature.startswith("model:tiny-kiwi|revision:")
    assert metric.signature.endswith(f"|precision:{precision}")


@pytest.mark.parametrize("onednn", [False, True][: 1 + torch.backends.mkldnn.is_available()])
def test_either_cpu_kernel_gives_the_same_scores(kiwi, padded, monkeypatch, onednn):
    monkeypatch.setattr(kernels, "_use_onednn", lambda device, dtype: onednn)
    assert fusion.load_metric(kiwi).score(*PAIRS) == pytest.approx(padded.score(*PAIRS), abs=2e-5)


def test_a_score_does_not_depend_on_its_batch(kiwi):
    metric = fusion.load_metric(kiwi)
    alone = [metric.score([s], [t])[0] for s, t in zip(*PAIRS, strict=True)]
    assert metric.score(*PAIRS) == pytest.approx(alone, abs=1e-5)


def test_batches_stay_within_the_token_budget(kiwi):
    metric, sizes = fusion.load_metric(kiwi, batch_tokens=600), []
    metric.batcher.forward = lambda batch: sizes.append(len(batch.ids)) or metric.forward(batch)
    metric.score(PAIRS[0] + ["baba " * 900] * 3, PAIRS[1] + ["dada " * 900] * 3)
    assert 500 < max(sizes) <= 600


def test_a_batch_shrinks_when_memory_runs_out(kiwi):
    metric = fusion.load_metric(kiwi)
    expected = metric.score(*PAIRS)

    def capped(batch):
        if len(batch.ids) > 300:
            raise torch.OutOfMemoryError
        return metric.forward(batch)

    metric.batcher.forward = capped
    assert metric.score(*PAIRS) == pytest.approx(expected, abs=1e-5)
    assert metric.batcher.budget < 600


def test_a_search_tokenises_its_source_once(kiwi):
    metric, texts = fusion.load_metric(kiwi), []
    assert metric.noise
    tokenize = metric.tokenize
    metric.tokenize = lambda batch: texts.extend(batch) or tokenize(batch)
    (pool,) = make_pools(1)
    (result,) = fusion.refine([pool.source], [pool.candidates], metric=metric)
    assert texts.count(pool.source) == 1
    assert len(texts) == result.calls + 1 > 6


def test_the_measured_noise_follows_the_precision(kiwi, padded):
    exact, coarse = (fusion.load_metric(kiwi, precision=p) for p in ("fp32", "fp16"))
    error = largest_difference(exact.score(*PAIRS), coarse.score(*PAIRS))
    assert 0 < exact.noise < 1e-5 < coarse.noise < 2 * error


class RunsCode:
    def __reduce__(self):
        return open, ("it-ran", "w")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (
            lambda c: c["state_dict"].pop("estimator.ff.3.bias"),
            "lacks the weight estimator.ff.3.bias",
        ),
        (lambda c: c["state_dict"].update(extra=torch.ones(1)), "do not account for.*extra"),
        (lambda c: c["hyper_parameters"].update(sent_layer=9), "reads layer 9"),
        (lambda c: c.update(hook=RunsCode()), "could run code"),
        (lambda c: c.pop("state_dict"), "not a COMET checkpoint"),
    ],
)
def test_a_checkpoint_that_is_not_the_model_is_refused(kiwi, tmp_path, damage, message):
    path = shutil.copytree(kiwi, tmp_path / "copy") / "checkpoints/model.ckpt"
    checkpoint = torch.load(path)
    damage(checkpoint)
    torch.save(checkpoint, path)
    with pytest.raises(fusion.FusionError, match=message):
        fusion.load_metric("copy")
    assert not (tmp_path / "it-ran").exists()


@pytest.mark.parametrize(
    "name", ["checkpoints/model.ckpt", "tokenizer.json", "config.json", "hparams.yaml"]
)
def test_a_model_file_that_was_cut_short_is_named(kiwi, tmp_path, name):
    path = shutil.copytree(kiwi, tmp_path / "copy") / name
    path.write_bytes(path.read_bytes()[:10])
    with pytest.raises(fusion.FusionError, match=name):
        fusion.load_metric("copy")


def test_another_comet_class_asks_for_the_comet_extra(write, monkeypatch):
    monkeypatch.setitem(sys.modules, "comet", None)
    write("model/hparams.yaml", ["class_identifier: ranking_metric"])
    with pytest.raises(fusion.FusionError, match=r"model is a ranking_metric.*comet extra"):
        fusion.load_metric("model")


def test_similarity_is_the_cosine_of_mean_pooled_states():
    name = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(name)
    model = transformers.AutoModel.from_pretrained(name)
    sources = ["The dog barks.", "The dog barks.", "Good morning", "word " * 300, "Hi"]
    texts = ["Der Hund bellt.", "Die Steuern steigen.", "早上好", "Wort für Wort " * 90, ""]

    def embed(batch):
        inputs = tokenizer(
            batch, padding=True, truncation=True, max_length=128, return_tensors="pt"
        )
        return (model(**inputs).last_hidden_state * inputs.attention_mask[..., None]).sum(1)

    scores = fusion.load_metric("similarity").score(sources, texts)
    expected = torch.cosine_similarity(embed(sources), embed(texts)).tolist()
    assert scores == pytest.approx(expected, abs=1e-5)
    assert scores[0] > 0.9 > 0.3 > scores[1]
