"""Our scores against unbabel-comet's, on checkpoints that it builds and saves."""

import statistics

import pytest
import torch
import transformers
import yaml

import fusion

comet = pytest.importorskip(
    "fusion.metrics.comet.unbabel", reason="needs `bootstrap.py test --comet`"
)

from benchmarks.comet_checkpoint import build, predict  # noqa: E402

ROWS = [
    ("The dog barks.", "Der Hund bellt.", "Der Hund bellt laut."),
    ("The dog barks.", "Ein Hund hat gebellt!", "Der Hund bellt laut."),
    ("これはテストです", "this is a fest", "this is a test"),
    ("Hello", "", "Hallo"),
    ("", "Hallo", ""),
    ("  spaced\tout\u00a0text ", "ｆｕｌｌ width ﬁ e\u0301 🙂", "x"),
    ("a <pad> b </s> c", "<s> d <pad> <mask> <unk>", "<pad>"),
    ("Prices rose by 3.5% in May.", "Die Preise stiegen im Mai um 3,5 %.", "Im Mai stiegen sie."),
    # At the limit of 512 ids, just past it, and with each text past its own limit.
    ("the " * 254, "und " * 254, "und " * 10),
    ("the " * 255, "und " * 254, "und " * 10),
    ("short", "sehr lang " * 400, "kurz"),
    ("very long " * 400, "kurz", "auch lang " * 400),
]
SOURCES, TRANSLATIONS, REFERENCES = map(list, zip(*ROWS, strict=True))
SAMPLES = [{"src": source, "mt": text} for source, text, _ in ROWS]
WITH_REFERENCES = [{"src": source, "mt": text, "ref": ref} for source, text, ref in ROWS]


CONFIGS = {
    "XLM-RoBERTa": (transformers.XLMRobertaConfig, 514),
    "XLM-RoBERTa-XL": (transformers.XLMRobertaXLConfig, 514),
    "MiniLM": (transformers.BertConfig, 512),
    "BERT": (transformers.BertConfig, 512),
}


@pytest.fixture
def encoder(request, tmp_path, monkeypatch):
    """XLM-R's real tokenizer, and the config of a tiny encoder."""
    kind, folder = getattr(request, "param", "XLM-RoBERTa"), tmp_path / "encoder"
    name = "FacebookAI/xlm-roberta-base"
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        "google-bert/bert-base-cased" if kind == "BERT" else name
    )
    tokenizer.save_pretrained(folder)
    if kind == "MiniLM":  # unbabel-comet asks for this tokenizer by a name that has since moved
        monkeypatch.setattr(type(tokenizer), "from_pretrained", lambda *_, **__: tokenizer)
    shape = {"hidden_size": 32, "num_hidden_layers": 4, "num_attention_heads": 4}
    config, positions = CONFIGS[kind]
    config(
        **shape,
        vocab_size=len(tokenizer),
        max_position_embeddings=positions,
        intermediate_size=64,
        initializer_range=0.3,
    ).save_pretrained(folder)
    return {
        "encoder_model": kind,
        "pretrained_model": str(folder),
        "load_pretrained_weights": False,
        "hidden_sizes": [48, 16],
    }


def assert_same(path, samples, references=None):
    theirs = predict(comet.load_from_checkpoint(str(path)), samples)
    ours = fusion.load_metric(path.parents[1]).score(SOURCES, TRANSLATIONS, references)
    assert statistics.stdev(theirs) > 0.005
    assert ours == pytest.approx(theirs, abs=1e-4)
    return ours


@pytest.mark.parametrize(
    "settings",
    [
        {"layer_transformation": "softmax", "layer_norm": False},
        {"layer_transformation": "softmax", "layer_norm": True},
        {"layer_transformation": "sparsemax", "layer_norm": False},
        {"layer_transformation": "sparsemax", "layer_norm": True},
        {"sent_layer": 2},
        {"sent_layer": 4},
        {"activations": "Sigmoid", "final_activation": "Sigmoid", "hidden_sizes": [24]},
        {"word_level_training": True, "word_layer": 3},
    ],
    ids=str,
)
def test_scores_match(encoder, tmp_path, settings):
    assert_same(build(tmp_path, SAMPLES, **{**encoder, **settings}), SAMPLES)


def test_the_sparsemax_patch_means_softmax(encoder, tmp_path):
    path = build(tmp_path, SAMPLES, **encoder, layer_transformation="sparsemax")
    sparse = assert_same(path, SAMPLES)
    hparams = yaml.safe_load((tmp_path / "hparams.yaml").read_text())
    patched = {**hparams, "layer_transformation": "sparsemax_patch"}
    (tmp_path / "hparams.yaml").write_text(yaml.safe_dump(patched))
    assert assert_same(path, SAMPLES) != pytest.approx(sparse, abs=0.01)


@pytest.mark.parametrize("segments", [["mt", "src"], ["mt", "ref"], ["mt", "src", "ref"]], ids=str)
def test_references_are_read_by_the_models_that_read_them(encoder, tmp_path, segments):
    path = build(tmp_path, WITH_REFERENCES, **encoder, input_segments=segments)
    assert_same(path, WITH_REFERENCES, REFERENCES)
    if "src" in segments:
        assert_same(path, SAMPLES)


@pytest.mark.parametrize(
    ("kind", "encoder", "settings"),
    [
        ("comet", "XLM-RoBERTa", {"layer_transformation": "sparsemax"}),
        ("comet", "XLM-RoBERTa", {"layer_norm": True, "pool": "max"}),
        ("comet", "XLM-RoBERTa", {"layer": 2, "pool": "cls", "hidden_sizes": [24]}),
        ("comet", "XLM-RoBERTa-XL", {"layer": 2, "pool": "default"}),
        ("comet", "MiniLM", {"layer_norm": True}),
        ("referenceless", "XLM-RoBERTa", {"final_activation": "Sigmoid"}),
        ("kiwi", "XLM-RoBERTa-XL", {}),
        ("kiwi", "XLM-RoBERTa-XL", {"sent_layer": 3}),
        ("kiwi", "MiniLM", {}),
        # These two run through unbabel-comet.
        ("ranking", "XLM-RoBERTa", {"hidden_sizes": None}),
        ("kiwi", "BERT", {}),
    ],
    indirect=["encoder"],
    ids=str,
)
def test_each_class_and_encoder_matches(encoder, tmp_path, kind, settings):
    settings = {key: value for key, value in {**encoder, **settings}.items() if value is not None}
    path = build(tmp_path, WITH_REFERENCES, kind, **settings)
    assert_same(path, WITH_REFERENCES, REFERENCES)


@pytest.mark.parametrize("encoder", ["XLM-RoBERTa-XL"], indirect=True)
@pytest.mark.parametrize(
    "settings", [{"word_layer": 4, "sent_layer": 3}, {"word_layer": 2, "layer_norm": True}], ids=str
)
def test_xcomet_matches_with_its_error_spans(encoder, tmp_path, settings):
    path = build(tmp_path, WITH_REFERENCES, "xcomet", **encoder, **settings)
    checkpoint = torch.load(path)
    checkpoint["state_dict"]["estimator.ff.6.bias"] += 0.2  # so that some scores pass the cap of 1
    tagger = checkpoint["state_dict"]["hidden2tag.bias"]
    model = comet.load_from_checkpoint(str(path))
    for _ in range(20):  # until most tokens are correct, so that penalties stay under their cap
        model.hidden2tag.bias.data = tagger
        spans = model.predict(SAMPLES[:8], gpus=0, progress_bar=False).metadata.mqm_scores
        if len(set(spans)) > 3:
            break
        tagger[0] += 0.3
    assert len(set(spans)) > 3
    torch.save(checkpoint, path)
    assert_same(path, SAMPLES)
    assert_same(path, WITH_REFERENCES, REFERENCES)


@pytest.mark.parametrize("kind", ["comet", "kiwi"])
def test_mbr_is_the_mean_over_every_pair(encoder, tmp_path, kind):
    settings = {"input_segments": ["mt", "src", "ref"]} if kind == "kiwi" else {}
    path = build(tmp_path, WITH_REFERENCES, kind, **encoder, **settings)
    pool = ["Der Hund bellt.", "Ein Hund hat gebellt!", "Der Hund bellt.", "Es bellt laut."]
    samples = [{"src": SOURCES[0], "mt": text, "ref": other} for text in pool for other in pool]
    scores = torch.tensor(predict(comet.load_from_checkpoint(str(path)), samples)).view(4, 4)
    for exclude_self in False, True:
        means = (scores.sum(1) - exclude_self * scores.diag()) / (4 - exclude_self)
        settings = {"method": "mbr", "precision": "fp32", "exclude_self": exclude_self}
        (result,) = fusion.refine(SOURCES[:1], [pool], metric=tmp_path, **settings)
        assert result.translation == pool[means.argmax()]
        assert result.score == pytest.approx(means.max().item(), abs=1e-4)
