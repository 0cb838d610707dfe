"""Our scores against unbabel-comet's, on checkpoints that it builds and saves."""

import statistics

import pytest
import transformers
import yaml

import fusion

comet = pytest.importorskip("benchmarks.unbabel", reason="needs `bootstrap.py test --comet`")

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


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    """XLM-R's real tokenizer, and the config of a tiny encoder."""
    folder = tmp_path_factory.mktemp("encoder")
    name = "FacebookAI/xlm-roberta-base"
    transformers.XLMRobertaTokenizerFast.from_pretrained(name).save_pretrained(folder)
    shape = {"hidden_size": 32, "num_hidden_layers": 4, "num_attention_heads": 4}
    transformers.XLMRobertaConfig.from_pretrained(
        name, **shape, intermediate_size=64, initializer_range=0.3
    ).save_pretrained(folder)
    return {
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
