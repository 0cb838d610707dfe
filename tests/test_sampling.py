import pyarrow.parquet as pq
import pytest
import torch
import transformers

from fusion.recipe import Sampling
from fusion.sampling.model import Translator
from fusion.sampling.seq2seq import Seq2SeqSampler, pick_tokens

T5 = "google-t5/t5-small"
SOURCES = [
    "The house is small.",
    "",
    "We will meet again after the long summer holidays.",
    "Thanks!",
]


def sample(ids, sources, model=T5, **settings):
    sampler = Seq2SeqSampler(Translator.find(model, ("en", "de"), None, {}), Sampling(**settings))
    return sampler.sample(ids, sources, lambda rows: None)


def test_tokens_are_drawn_in_proportion_and_never_from_below_epsilon():
    probabilities = torch.tensor([0.01, 0.6, 0.015, 0.3, 0.07, 0.005])
    draws = torch.arange(10_000) / 10_000
    # At temperature 0.5 the logits are doubled.
    picked = pick_tokens((probabilities.log() / 2).expand(10_000, -1), draws, 0.5, 0.02)
    shares = (picked.bincount(minlength=6) / 10_000).tolist()
    assert shares == pytest.approx([0, 0.6 / 0.97, 0, 0.3 / 0.97, 0.07 / 0.97, 0], abs=2e-4)
    assert set(picked.tolist()) == {1, 3, 4}


def test_the_likeliest_token_survives_any_epsilon():
    assert pick_tokens(torch.tensor([[0.0, 0.1, 0.0]]), torch.tensor([0.9]), 1, 0.9).item() == 1


def test_a_cold_sample_is_transformers_greedy_output():
    tokenizer = transformers.AutoTokenizer.from_pretrained(T5)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(T5)
    sources = [source for source in SOURCES if source]
    prompts = [f"translate English to German: {source}" for source in sources]
    inputs = tokenizer(prompts, padding=True, return_tensors="pt")
    greedy = model.generate(**inputs, max_new_tokens=60, num_beams=1, do_sample=False)
    pools = sample(range(3), sources, n=1, temperature=1e-4)
    assert [pool[0].text for pool in pools] == tokenizer.batch_decode(
        greedy, skip_special_tokens=True
    )
    assert pools[0] == [("Das Haus ist klein.", False)]


def test_a_rows_samples_follow_from_the_seed_and_its_id_alone():
    hot = {"temperature": 1.5, "n": 4}
    together = sample(range(4), SOURCES, **hot)
    assert together[1] == [("", False)] * 4
    assert len(set(together[2])) > 1
    assert sample([2], SOURCES[2:3], temperature=1.5, n=2) == [together[2][:2]]
    assert sample([3], SOURCES[2:3], **hot) != [together[2]]
    assert sample([2], SOURCES[2:3], **hot, seed=1) != [together[2]]


@pytest.fixture
def babbler(tmp_path):
    """A Marian model with random weights and 40 positions. It seldom ends a sentence."""
    torch.manual_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(T5)
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
    config = transformers.MarianConfig(
        **{
            f"{side}_{name}": size
            for side in ("encoder", "decoder")
            for name, size in sizes.items()
        },
        pad_token_id=0,
        eos_token_id=1,
        decoder_start_token_id=0,
        vocab_size=len(tokenizer),
        d_model=16,
        max_position_embeddings=40,
    )
    transformers.MarianMTModel(config).save_pretrained(tmp_path / "babbler")
    tokenizer.save_pretrained(tmp_path / "babbler")
    return "babbler"


def test_candidates_that_hit_a_limit_are_marked_and_their_rows_flagged(cli, write, babbler):
    write("source", ["Hello", "word " * 100])
    assert cli(f"sample source --model {babbler} -n 2 --epsilon 0 --out run").status == 0
    assert pq.read_table("run/pools")["cut_off"].to_pylist() == [[True, True]] * 2
    assert all(cli("refine run --metric chrf").lines)
    flags = pq.read_table("run/results")["flags"].to_pylist()
    assert [own[:2] for own in flags] == [["cut_off_candidate", "no_sound_candidate"]] * 2


def test_sample_writes_pools_that_refine_reads(cli, write):
    write("source", SOURCES)
    command = f"sample source --lang en-fr --model {T5} --out run"
    assert cli(f"{command} -n 3")[:2] == (0, "")
    pools = pq.read_table("run/pools").to_pylist()
    assert [(pool["id"], pool["source"]) for pool in pools] == list(enumerate(SOURCES))
    assert pools[0]["systems"] == [T5] * 3
    assert cli("refine run --metric chrf").lines[:2] == ["La maison est petite.", ""]
    assert "n was 3 and is now 4" in cli(f"{command} -n 4").refusal()


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ('{"model_type": "llama"}', "Cannot sample from model, a llama model"),
        ('{"model_type": "m2m_100", "is_encoder_decoder": true}', "need no language tokens"),
        ('{"model_type": "t5", "is_encoder_decoder": true}', "--prefix"),
    ],
)
def test_a_model_that_would_not_know_the_language_is_refused(cli, write, config, message):
    write("source", SOURCES)
    write("model/config.json", [config])
    assert message in cli("sample source --lang en-de --model model --out run").refusal()


def test_a_pair_that_the_model_lacks_is_refused(cli, write):
    write("source", SOURCES)
    assert (
        "en-de, en-fr, en-ro" in cli(f"sample source --lang en-cs --model {T5} --out run").refusal()
    )
