import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import torch
import transformers
from huggingface_hub import hf_hub_download
from oracles import assert_above_epsilon
from tokenizers import processors

from fusion import FusionError
from fusion.recipe import Sampling
from fusion.sampling.model import Translator
from fusion.sampling.picking import pick_tokens
from fusion.sampling.sampler import Sampler
from fusion.sampling.strategy import Strategy

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
T5 = "google-t5/t5-small"
SOURCES = [
    "The house is small.",
    "",
    "We will meet again after the long summer holidays.",
    "Thanks!",
]


def sample(ids, sources, model=T5, examples=(), **settings):
    settings = Sampling(**{"lang": "en-de", "backend": "transformers", **settings})
    translator = Translator.find(model, settings, examples, {})
    strategy = Strategy.of(settings, bool(translator.prompt))
    return Sampler(translator, settings).sample(ids, sources, strategy)


def test_tokens_are_drawn_in_proportion_and_never_from_below_epsilon():
    probabilities = torch.tensor([0.01, 0.6, 0.015, 0.3, 0.07, 0.005])
    draws = torch.arange(10_000) / 10_000
    # At temperature 0.5 the logits are doubled.
    picked = pick_tokens(
        probabilities.log()[None] / 2, draws[None], Strategy("epsilon", 1, 0.5, 1, 0.02)
    )[0]
    shares = (picked.bincount(minlength=6) / 10_000).tolist()
    assert shares == pytest.approx([0, 0.6 / 0.97, 0, 0.3 / 0.97, 0.07 / 0.97, 0], abs=2e-4)
    assert set(picked.tolist()) == {1, 3, 4}


def test_the_likeliest_token_survives_any_epsilon():
    assert (
        pick_tokens(
            torch.tensor([[0.0, 0.1, 0.0]]),
            torch.tensor([[0.9]]),
            Strategy("epsilon", 1, epsilon=0.9),
        ).item()
        == 1
    )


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
        (
            '{"model_type": "mbart", "is_encoder_decoder": true}',
            "Cannot sample from model, a mbart",
        ),
        ('{"model_type": "t5", "is_encoder_decoder": true}', "--prefix"),
    ],
)
def test_a_model_that_would_not_know_the_language_is_refused(cli, write, config, message):
    write("source", SOURCES)
    transformers.AutoTokenizer.from_pretrained(T5).save_pretrained("model")
    write("model/config.json", [config])
    assert message in cli("sample source --lang en-de --model model --out run").refusal()


def test_a_pair_that_the_model_lacks_is_refused(cli, write):
    write("source", SOURCES)
    assert (
        "en-de, en-fr, en-ro" in cli(f"sample source --lang en-cs --model {T5} --out run").refusal()
    )


@pytest.mark.parametrize("top_p", [0.01, 0.5, 0.9])
def test_the_nucleus_is_transformers_own_with_no_top_k(top_p):
    logits = torch.randn(3, 2000, generator=torch.Generator().manual_seed(0))
    draws = (torch.arange(50_000) / 50_000).expand(3, -1)
    picked = pick_tokens(logits, draws, Strategy("nucleus", 1, 0.8, top_p))
    allowed = transformers.TopPLogitsWarper(top_p)(None, logits / 0.8).isfinite()
    assert [row.unique().tolist() for row in picked] == [
        r.nonzero()[:, 0].tolist() for r in allowed
    ]


def test_a_beam_is_transformers_own():
    tokenizer = transformers.AutoTokenizer.from_pretrained(T5)
    inputs = tokenizer(f"translate English to German: {SOURCES[2]}", return_tensors="pt")
    beams = transformers.AutoModelForSeq2SeqLM.from_pretrained(T5).generate(
        **inputs, max_new_tokens=60, num_beams=3, num_return_sequences=3
    )
    pool = sample(range(4), SOURCES, strategy="beam", n=3)[2]
    assert [text for text, _ in pool] == tokenizer.batch_decode(beams, skip_special_tokens=True)


def test_paragraphs_are_kept():
    (pool,) = sample([0], ["The house is small.\n\nThanks!"], strategy="greedy")
    assert pool == [("Das Haus ist klein.\n\nVielen Dank!", False)]


EXAMPLES = [("Good morning.", "Guten Morgen."), ("The dog is big.", "Der Hund ist groß.")]


@pytest.mark.parametrize("strategy", ["greedy", "beam"])
def test_an_llm_in_a_padded_batch_writes_what_it_writes_alone_and_stops_at_the_line(strategy):
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOL)
    model = transformers.AutoModelForCausalLM.from_pretrained(SMOL, dtype=torch.float32)
    sources, width = [SOURCES[0], SOURCES[3]], 2 if strategy == "beam" else 1
    pools = sample([0, 1], sources, SMOL, EXAMPLES, strategy=strategy, n=2)
    for source, pool in zip(sources, pools, strict=True):
        prompt = f"Good morning. = Guten Morgen.\nThe dog is big. = Der Hund ist groß.\n{source} ="
        inputs = tokenizer(prompt, return_tensors="pt")
        ends = tokenizer("\n").input_ids
        (ids,) = model.generate(**inputs, max_new_tokens=30, num_beams=width, eos_token_id=ends)
        assert pool[0] == (tokenizer.decode(ids).removeprefix(prompt).strip(), False)


def test_an_llm_never_picks_a_token_below_epsilon(monkeypatch):
    """Each pick is judged by a plain forward pass over the whole text."""
    from fusion.sampling.transformers_backend import Transformers

    written, finish = [], Transformers._candidate
    monkeypatch.setattr(
        Transformers,
        "_candidate",
        lambda self, ids, job: written.append((job.ids, ids)) or finish(self, ids, job),
    )
    sample([0, 1], SOURCES[::3], SMOL, EXAMPLES, epsilon=0.05, temperature=1.1, n=6)
    assert len({tuple(ids) for _, ids in written}) > 3
    assert_above_epsilon(SMOL, written, 0.05, 1.1)


@pytest.fixture
def llama(tmp_path):
    """A tiny LLM whose tokenizer and chat template both add BOS, with settings of its own."""
    torch.manual_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOL)
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        single="<|im_start|> $A", special_tokens=[("<|im_start|>", 1)]
    )
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer.backend_tokenizer,
        bos_token="<|im_start|>",
        eos_token="<|im_end|>",
        chat_template="{{ bos_token }}{{ messages[0].content }}{{ eos_token }}",
    )
    shape = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer), **shape, num_attention_heads=2, max_position_embeddings=40
    )
    model = transformers.LlamaForCausalLM(config)
    model.generation_config.update(do_sample=True, top_k=1)
    model.save_pretrained(tmp_path / "llama")
    tokenizer.save_pretrained(tmp_path / "llama")
    return "llama"


@pytest.mark.parametrize("examples", [[], EXAMPLES[:1]], ids=["chat", "few-shot"])
def test_a_prompt_has_one_bos_and_a_source_stays_text(llama, examples):
    translator = Translator.find(llama, Sampling(lang="en-de"), examples, {})
    tokenizer, source = translator.tokenizer(), "{name} {source} <|im_start|> %s"
    for ids in translator.prompt.encode(tokenizer, ["Hello", source]):
        assert (ids[0], ids.count(1)) == (1, 1)
    assert source in tokenizer.decode(ids)


def test_a_prompt_that_is_too_long_is_flagged_and_the_job_goes_on(cli, write, llama):
    write("source", ["Hello", "word " * 100, ""])
    assert cli(f"sample source --lang en-de --model {llama} -n 3 --out run").status == 0
    first, second, blank = pq.read_table("run/pools").to_pylist()
    assert len(set(first["candidates"])) == 3  # the model's own top-k of 1 did not apply
    assert (second["candidates"], second["cut_off"], blank["candidates"]) == (
        [""],
        [True],
        [""] * 3,
    )
    assert cli("refine run --metric chrf").lines[1:] == ["", ""]
    assert "no_sound_candidate" in pq.read_table("run/results")["flags"][1].as_py()


def test_one_pool_from_models_and_files_with_baselines(cli, write, llama):
    write("source", SOURCES[:1])
    write("mine.de", ["Das Haus ist klein."])
    recipe = ["source: source", "lang: en-de", f"model: [{T5}, {llama}]", "candidates: mine.de"]
    recipe += [
        "n: 2",
        "baselines: [greedy, beam]",
        "references: mine.de",
        "metric: chrf",
        "out: run",
    ]
    assert cli("run", write("job.yaml", recipe), "ray=false").status == 0
    (pool,) = pq.read_table("run/pools").to_pylist()
    assert pool["systems"] == ["mine", T5, T5, "llama", "llama"]
    systems = json.loads(cli("evaluate run --json").out)["systems"]
    assert [systems[name]["chrf"]["score"] for name in ("greedy", "beam")] == [100, 100]
    assert systems["beam"]["chrf"]["role"] == "held out"
    assert "more_models was" in cli("run job.yaml ray=false", f"model={T5}").refusal()


@pytest.mark.parametrize(
    ("family", "tokens", "lang", "read", "first"),
    [
        ("nllb", ["eng_Latn", "zho_Hans", "zho_Hant"], "en-zh", "eng_Latn", "zho_Hans"),
        ("nllb", ["arb_Arab", "zho_Hans", "zho_Hant"], "ar-zh-TW", "arb_Arab", "zho_Hant"),
        ("m2m", [], "deu_Latn-pt-BR", "__de__", "__pt__"),
        ("marian", [">>deu<<", ">>por<<"], "en-pt", ">>por<<", None),
        ("marian", ["<2de>", "<2zh>", "<2zh_Hant>"], "en-zh-Hant", "<2zh_Hant>", None),
    ],
)
def test_each_family_is_told_the_languages(babbler, family, tokens, lang, read, first):
    """The last case has MADLAD's tokens."""
    pieces = hf_hub_download(T5, "spiece.model")
    if family == "m2m":
        vocabulary = {token: n for n, token in enumerate(["<s>", "<pad>", "</s>", "<unk>"])}
        Path("vocab.json").write_text(json.dumps(vocabulary))
        tokenizer = transformers.M2M100Tokenizer("vocab.json", pieces)
    else:
        tokenizer = transformers.AutoTokenizer.from_pretrained(T5)
        if family == "nllb":
            kind = getattr(transformers, "NllbTokenizerFast", transformers.NllbTokenizer)
            tokenizer = kind(tokenizer_object=tokenizer.backend_tokenizer, src_lang=tokens[0])
        tokenizer.add_tokens(tokens, special_tokens=True)
    config = transformers.AutoConfig.from_pretrained(babbler).to_dict()
    config = {**config, "vocab_size": 33_000, "decoder_vocab_size": 33_000}
    del config["model_type"]
    kind = transformers.MarianConfig if family == "marian" else transformers.M2M100Config
    transformers.AutoModelForSeq2SeqLM.from_config(kind(**config)).save_pretrained("model")
    tokenizer.save_pretrained("model")

    settings = Sampling(lang=lang, n=1)
    sampler, calls = Sampler(Translator.find("model", settings, [], {}), settings), []
    for part in sampler.backend._model.get_encoder(), sampler.backend._model.get_decoder():
        part.register_forward_pre_hook(
            lambda _, given, named: calls.append((*given, named.get("input_ids"))[0][0].tolist()),
            with_kwargs=True,
        )
    sampler.sample([0], ["Hello"], Strategy.of(settings, False))
    assert calls[0][0] == tokenizer.convert_tokens_to_ids(read)
    assert calls[1][1:] == ([tokenizer.convert_tokens_to_ids(first)] if first else [])
    with pytest.raises(FusionError, match="no code for"):
        Translator.find("model", Sampling(lang=f"{settings.tags[0]}-chr"), [], {})
