"""Our sampling beside a plain `generate` loop, and our vLLM stage beside the bare engine.

python -m benchmarks.sampling DATA google-t5/t5-small
python -m benchmarks.sampling DATA LLM --examples SOURCES TARGETS --engine KEY=VALUE
"""

import argparse
from collections.abc import Callable
from functools import partial
from itertools import batched
from pathlib import Path
from unittest import mock

import torch
import transformers

from benchmarks.measure import take_turns, timed
from benchmarks.wmt import read_pools
from fusion.pipeline import sample_stage
from fusion.pipeline.executor import execute
from fusion.pipeline.shards import cut_into_shards
from fusion.recipe import Sample
from fusion.sampling.sampler import Sampler
from fusion.sampling.strategy import Request

Systems = dict[str, Callable[[], list[str]]]


def generate_loop(stage: sample_stage.SampleStage, sources: list[str]) -> Systems:
    tokenizer, strategy = stage.translator.tokenizer(), stage.strategy
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(stage.translator.location[0])

    def loop(texts: list[str], size: int) -> list[str]:
        torch.manual_seed(0)
        samples = []
        for batch in batched(texts, size):
            prompts = [stage.translator.prefix + text for text in batch]
            inputs = tokenizer(prompts, padding=True, return_tensors="pt")
            outputs = model.generate(
                **inputs,
                do_sample=True,
                num_return_sequences=strategy.n,
                temperature=strategy.temperature,
                epsilon_cutoff=strategy.epsilon,
                top_k=0,
                max_new_tokens=3 * inputs.input_ids.shape[1] + 16,
            )
            samples += tokenizer.batch_decode(outputs, skip_special_tokens=True)
        return samples

    systems = {}
    for name, texts in ("in order", sources), ("by length", sorted(sources, key=len)):
        best = min((4, 8, 16, 32), key=lambda size: timed(loop, texts, size)[1])
        systems[f"generate, {name}, batches of {best}"] = partial(loop, texts, best)
    return systems


def bare_engine(stage: sample_stage.SampleStage, sampler: Sampler, sources: list[str]) -> Systems:
    """The same engine, prompts and seeds, all in one call."""
    from fusion.sampling.vllm_backend import sampling_parameters

    prompt, llm = stage.translator.prompt, sampler.backend.llm
    prompts = [{"prompt_token_ids": ids} for ids in prompt.encode(llm.get_tokenizer(), sources)]
    parameters = [
        sampling_parameters(
            stage.strategy,
            seed=Request(source, 0, row, 0).seed(),
            max_tokens=stage.settings.token_limit(source),
            stop=None if prompt.is_chat else "\n",
        )
        for row, source in enumerate(sources)
    ]

    def generate() -> list[str]:
        llm.reset_prefix_cache()
        replies = llm.generate(prompts, parameters, use_tqdm=False)
        return [one.text.strip() for reply in replies for one in reply.outputs]

    return {"LLM.generate": generate}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a WMT folder, such as wmt22.en-de")
    parser.add_argument("model")
    parser.add_argument(
        "--examples", nargs="+", default=[], help="with these, the model is on vLLM"
    )
    parser.add_argument("--engine", nargs="+", default=[])
    parser.add_argument("--sentences", type=int, default=128)
    parser.add_argument("--shards", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    given = {name: vars(arguments)[name] for name in ("model", "examples", "engine")}
    backend = "vllm" if arguments.examples else None
    settings = Sample(**given, lang=arguments.data.suffix[1:], backend=backend)
    sources = [pool.source for pool in read_pools(arguments.data, sentences=arguments.sentences)]
    (stage,) = sample_stage.SampleStage.find_all(settings, {})
    sampler = Sampler(stage.translator, settings)

    @mock.patch.object(sample_stage, "Sampler", lambda *_: sampler)
    @mock.patch.object(sampler.backend, "close", lambda: None)
    def ours() -> list[str]:
        """The whole stage, on a model that is loaded already."""
        if backend:
            sampler.backend.llm.reset_prefix_cache()
        shards = cut_into_shards({"source": sources}, len(sources), arguments.shards)
        tables = list(execute(stage, shards, settings, "Sampling", len(sources)))
        return [text for t in tables for pool in t["candidates"].to_pylist() for text in pool]

    peers = bare_engine(stage, sampler, sources) if backend else generate_loop(stage, sources)
    measured = take_turns({"fusion": ours, **peers}, arguments.rounds)
    for name, (texts, seconds) in measured.items():
        print(
            f"{name:40} {len(sources) / seconds:6.2f} sentences/s; fusion is "
            f"{seconds / measured['fusion'][1]:.2f}x; {sum(map(len, texts)):,} characters"
        )
    sampler.backend.close()


if __name__ == "__main__":
    main()
