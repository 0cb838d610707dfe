import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import sacrebleu
from huggingface_hub import hf_hub_download
from sacrebleu.metrics import BLEU, CHRF, TER
from sacrebleu.tokenizers import tokenizer_spm

import fusion
from fusion.formats.lines import LineFile


def read(name):
    return list(LineFile(name))


@pytest.mark.parametrize("references", [["reference.de"], ["reference.de", "c.de"]])
def test_corpus_scores_added_up_from_shards_are_sacrebleus(cli, corpus, references):
    command = "evaluate source.en --translations a.de b.de --json --lang en-de"
    outcome = cli(f"{command} --metric bleu --metric chrf --metric ter --references", *references)
    systems = json.loads(outcome.out)["systems"]
    assert list(systems) == ["a", "b"]
    for system, scores in systems.items():
        for name, oracle in {"bleu": BLEU(), "chrf": CHRF(), "ter": TER()}.items():
            expected = oracle.corpus_score(read(f"{system}.de"), list(map(read, references)))
            assert scores[name]["score"] == pytest.approx(expected.score, abs=1e-9)
            assert scores[name]["signature"] == str(oracle.get_signature())
            assert scores[name]["role"] == "held out"


@pytest.mark.parametrize(
    ("lang", "tokenizer"),
    [
        ("en-zh", "zh"),
        ("EN_ZH", "zh"),
        ("en-zh-Hant", "zh"),
        ("en-ja", "ja-mecab"),
        ("en-pt_BR", "13a"),
    ],
)
def test_bleus_tokenizer_follows_the_target_language(cli, write, lang, tokenizer):
    write("text", ["今天天气很好。"])
    assert (
        f"tok:{tokenizer}"
        in cli(f"evaluate text --translations text --references text --lang {lang}").out
    )


@pytest.mark.parametrize("text", ["今天天气很好。", "今日はいい天気です。", "오늘 날씨가 좋다."])
def test_bleu_asks_for_the_language_where_its_tokenizer_depends_on_it(cli, write, text):
    command = "evaluate text --translations text --references text"
    write("text", [text])
    assert "needs --lang" in cli(command).refusal()
    assert cli(f"{command} --metric chrf").status == 0
    write("text", ["Das Wetter in 北京 ist gut."])
    assert "100.00" in cli(command).out


def test_score_prints_a_line_per_row_and_a_column_per_metric(cli, corpus, kiwi):
    command = "score source.en --translations a.de --references reference.de --metric chrf --metric"
    outcome = cli(command, kiwi)
    chrf, neural = zip(*(map(float, line.split("\t")) for line in outcome.lines), strict=True)
    pairs = zip(read("a.de"), read("reference.de"), strict=True)
    assert chrf == pytest.approx(
        [sacrebleu.sentence_chrf(t, [r]).score for t, r in pairs], abs=1e-6
    )
    expected = fusion.load_metric(kiwi).score(read("source.en"), read("a.de"))
    assert neural == pytest.approx(expected, abs=1e-5)
    assert "precision:fp32" in outcome.err
    assert "precision:bf16" in cli(command, kiwi, "--precision", "bf16").err


def test_rows_cut_to_fit_a_model_are_counted(cli, write, kiwi):
    write("text", ["baba " * 300, "dada", "baba " * 300])
    assert "cut 2 row(s)" in cli("score text --translations text --metric", kiwi).err
    assert "cut 2 row(s)" in cli("evaluate text --translations text --metric", kiwi).out


def test_sentence_bleu_of_a_short_exact_match_is_full():
    bleu = fusion.load_metric("bleu", lang="en-de")
    assert bleu.score(["s"], ["Guten Tag"], references=["Guten Tag"]) == pytest.approx([100])


def test_a_reference_metric_without_references_is_refused(cli, corpus):
    assert (
        "needs --references" in cli("score source.en --translations a.de --metric chrf").refusal()
    )
    with pytest.raises(fusion.FusionError, match="needs references"):
        fusion.load_metric("chrf").score(["s"], ["t"])


def test_a_run_is_evaluated_beside_its_bases_with_each_metrics_role(cli, corpus, kiwi):
    cli(f"refine {corpus} --metric chrf --lang en-de --references reference.de --out run")
    command = "evaluate run --json --metric chrf --metric bleu --metric"
    evaluation = json.loads(cli(command, kiwi).out)
    assert evaluation == json.loads(Path("run/metrics.json").read_text())
    results = pq.read_table("run/results").to_pydict()
    for system, scores in evaluation["systems"].items():
        roles = [entry["role"] for entry in scores.values()]
        assert roles == ["optimised", "same family", "held out", "optimised"]
        expected = sacrebleu.corpus_bleu(results[system], [read("reference.de")]).score
        assert scores["bleu"]["score"] == pytest.approx(expected)
    searched = [score for score in results["score"] if score is not None]
    assert evaluation["systems"]["translation"]["objective"]["score"] == pytest.approx(
        sum(searched) / 97
    )
    assert evaluation["cost"]["calls"] == sum(results["calls"])
    assert evaluation["cost"]["refine_seconds"] > 0
    assert evaluation["flags"]["blank_source"] == 3


def test_references_can_be_given_after_the_run(cli, corpus):
    cli(f"refine {corpus} --metric chrf --lang en-de --out run")
    assert list(json.loads(cli("evaluate run --json").out)["systems"]["base"]) == ["objective"]
    of_run = json.loads(cli("evaluate run --json --references reference.de").out)
    command = "evaluate source.en --json --lang en-de --references reference.de --translations"
    of_file = json.loads(cli(command, "run/translations.txt").out)
    for metric in ("bleu", "chrf"):
        assert (
            of_run["systems"]["translation"][metric] == of_file["systems"]["translations"][metric]
        )


def test_files_with_one_stem_stay_apart(cli, corpus, write):
    write("other/a.de", read("b.de"))
    command = (
        "evaluate source.en --json --metric chrf --references a.de --translations a.de other/a.de"
    )
    systems = json.loads(cli(command).out)["systems"]
    assert systems["a.de"]["chrf"]["score"] == 100 > systems["other/a.de"]["chrf"]["score"]


def test_tokenize_overrides_the_language(cli, corpus):
    command = "evaluate source.en --translations a.de --references b.de --json --lang en-zh"
    scores = json.loads(cli(f"{command} --tokenize char --metric bleu --metric chrF++").out)
    for name, oracle in {"bleu": BLEU(tokenize="char"), "chrf++": CHRF(word_order=2)}.items():
        expected = oracle.corpus_score(read("a.de"), [read("b.de")]).score
        assert scores["systems"]["a"][name]["score"] == pytest.approx(expected, abs=1e-9)
        assert scores["systems"]["a"][name]["signature"] == str(oracle.get_signature())


def test_spbleu_counts_sentence_pieces(cli, corpus, monkeypatch):
    """T5's pieces stand in for FLORES-200's, which sacrebleu would download."""

    def no_network(url, path):
        raise OSError("no route")

    monkeypatch.setattr(tokenizer_spm, "SACREBLEU_DIR", ".")
    monkeypatch.setattr(tokenizer_spm, "download_file", no_network)
    command = "evaluate source.en --translations a.de --references b.de --json --metric spbleu"
    assert "could not get the flores200 tokenizer" in cli(command).refusal()
    Path("models").mkdir()
    shutil.copy(
        hf_hub_download("google-t5/t5-small", "spiece.model"), "models/flores200sacrebleuspm"
    )
    expected = BLEU(tokenize="flores200").corpus_score(read("a.de"), [read("b.de")]).score
    assert json.loads(cli(command).out)["systems"]["a"]["spbleu"]["score"] == pytest.approx(
        expected
    )
