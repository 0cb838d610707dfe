"""Encoder-decoders, and LLMs where vLLM is not at hand, through transformers.

The sampling loop is ours because `generate` shares one random stream across a batch, computes
equal samples again and again, and goes on computing those that have ended.
"""

import gc
import inspect
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutput

from fusion.device import Placement, find_device, is_ampere_or_newer
from fusion.models import hub_errors
from fusion.recipe import Sampling
from fusion.sampling.model import Translator
from fusion.sampling.picking import pick_tokens
from fusion.sampling.strategy import UNREAD, Candidate, Request, Strategy

# Prompt tokens in a batch, counted once per sample.
_CPU_BATCH_TOKENS = 4096
_GPU_BATCH_TOKENS = 16384


class _Job(NamedTuple):
    place: int
    request: Request
    ids: list[int]
    limit: int
    is_whole: bool


class Transformers:
    def __init__(self, translator: Translator, settings: Sampling) -> None:
        self._translator, self._settings, self._prompt = translator, settings, translator.prompt
        self._device = find_device(settings.device)
        self._budget = _GPU_BATCH_TOKENS if self._device.type == "cuda" else _CPU_BATCH_TOKENS
        # Never fp16: T5's activations overflow it.
        precision = "bf16" if is_ampere_or_newer(self._device) else "fp32"
        dtype = Placement(self._device, precision).product_dtype
        self.signature = translator.model.signature(precision)
        if not sys.stderr.isatty():
            transformers.logging.disable_progress_bar()
        self._tokenizer = tokenizer = translator.tokenizer()
        kind = (
            transformers.AutoModelForCausalLM
            if self._prompt
            else transformers.AutoModelForSeq2SeqLM
        )
        name, revision = translator.location
        with hub_errors(name, "the weights"):
            self._model = kind.from_pretrained(name, dtype=dtype, revision=revision)
        self._model.to(self._device).eval()
        # transformers renamed this argument during version 5.
        arguments = inspect.signature(self._model.forward).parameters
        self._cache_name = "cache" if "cache" in arguments else "past_key_values"
        config = self._model.config.get_text_config()
        lengths = (getattr(config, key, None) for key in ("max_position_embeddings", "n_positions"))
        self._max_tokens: int = next(filter(None, lengths), 1024)

        own = self._model.generation_config
        ends = own.eos_token_id if isinstance(own.eos_token_id, list) else [own.eos_token_id]
        self._ends = {*ends, tokenizer.eos_token_id} - {None}
        self._pad_id = min(self._ends) if tokenizer.pad_token_id is None else tokenizer.pad_token_id
        forced = own.forced_bos_token_id
        if translator.target_token:
            forced = tokenizer.convert_tokens_to_ids(translator.target_token)
        self._opening = [id_ for id_ in (own.decoder_start_token_id, forced) if id_ is not None]
        # Of the model's own settings only its special tokens stay: no top-k, beams or penalties.
        self._model.generation_config = transformers.GenerationConfig(
            eos_token_id=sorted(self._ends),
            pad_token_id=self._pad_id,
            decoder_start_token_id=own.decoder_start_token_id,
            suppress_tokens=None if self._pad_id in self._ends else [self._pad_id],
        )
        self._lock = threading.Lock()
        self._ends_a_line = cache(lambda id_: "\n" in tokenizer.decode([id_]))

    def close(self) -> None:
        del self._model
        gc.collect()
        torch.cuda.empty_cache()

    def generate(
        self, requests: Sequence[Request], strategy: Strategy, done: Callable[[Request], object]
    ) -> list[list[Candidate]]:
        with self._lock:  # two shards may be in hand, for vLLM's sake
            return self._generate(requests, strategy, done)

    def _generate(
        self, requests: Sequence[Request], strategy: Strategy, done: Callable[[Request], object]
    ) -> list[list[Candidate]]:
        pools = [UNREAD] * len(requests)
        jobs = sorted(self._jobs(requests, done), key=lambda job: -len(job.ids))
        while jobs:
            count = max(1, self._budget // (strategy.n * len(jobs[0].ids)))
            batch, jobs = jobs[:count], jobs[count:]
            outputs = (self._beam if strategy.name == "beam" else self._sample)(batch, strategy)
            for job, own in zip(batch, outputs, strict=True):
                pools[job.place] = [self._candidate(ids, job) for ids in own]
                done(job.request)
        return pools

    def _jobs(
        self, requests: Sequence[Request], done: Callable[[Request], object]
    ) -> Iterator[_Job]:
        texts, longest = [request.text for request in requests], self._max_tokens
        if self._prompt:
            for place, ids in enumerate(self._prompt.encode(self._tokenizer, texts)):
                limit = min(self._settings.token_limit(texts[place]), longest - len(ids))
                if limit > 0:
                    yield _Job(place, requests[place], ids, limit, True)
                else:
                    done(requests[place])
            return
        prompts = [self._translator.prefix + text for text in texts]
        for place, ids in enumerate(self._tokenizer(prompts, verbose=False).input_ids):
            fitted = ids if len(ids) <= longest else [*ids[: longest - 1], ids[-1]]
            limit = min(3 * len(fitted) + 16 + self._settings.extra_tokens, longest - 2)
            yield _Job(place, requests[place], fitted, limit, len(ids) <= longest)

    def _stops(self, id_: int) -> bool:
        is_plain = bool(self._prompt and not self._prompt.is_chat)
        return id_ in self._ends or (is_plain and self._ends_a_line(id_))

    def _candidate(self, ids: list[int], job: _Job) -> Candidate:
        end = next((n + 1 for n, id_ in enumerate(ids[: job.limit]) if self._stops(id_)), None)
        kept = [id_ for id_ in ids[: end or job.limit] if id_ not in self._ends]
        text = self._tokenizer.decode(
            kept, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )
        return Candidate(text, end is None or not job.is_whole)

    def _padded(self, jobs: list[_Job]) -> tuple[Tensor, Tensor]:
        side = "left" if self._prompt else "right"
        rows = [torch.tensor(job.ids) for job in jobs]
        ids, mask = (
            torch.nn.utils.rnn.pad_sequence(own, True, filler, side).to(self._device)
            for own, filler in ((rows, self._pad_id), (list(map(torch.ones_like, rows)), 0))
        )
        return ids, mask

    @torch.inference_mode()
    def _beam(self, jobs: list[_Job], strategy: Strategy) -> list[list[list[int]]]:
        ids, mask = self._padded(jobs)
        options: dict[str, Any] = {}
        if not self._prompt:
            options["decoder_input_ids"] = ids.new_tensor([self._opening] * len(jobs))
        elif not self._prompt.is_chat:
            options["eos_token_id"] = list(filter(self._stops, range(len(self._tokenizer))))
        start = options.get("decoder_input_ids", ids).shape[1]
        limit = min(max(job.limit for job in jobs), self._max_tokens - start)
        n = strategy.n
        outputs = self._model.generate(
            ids,
            attention_mask=mask,
            num_beams=n,
            num_return_sequences=n,
            max_new_tokens=limit,
            **options,
        )
        beams: list[list[list[int]]] = outputs[:, start:].unflatten(0, (-1, n)).tolist()
        return beams

    @torch.inference_mode()
    def _sample(self, jobs: list[_Job], strategy: Strategy) -> list[list[list[int]]]:
        """Samples share one row of the batch for as long as they are the same."""
        n, device = strategy.n, self._device
        limits = np.repeat([job.limit for job in jobs], n)
        streams = (job.request.stream(k) for job in jobs for k in range(n))
        draws = np.stack([stream.random(limits.max(), np.float32) for stream in streams])
        draws = draws.reshape(len(jobs), n, -1)
        last, mask = self._padded(jobs)
        if not self._prompt:
            encoded = self._model.get_encoder()(last, attention_mask=mask).last_hidden_state
            last = last.new_tensor([self._opening] * len(jobs))

        outputs: list[list[int]] = [[] for _ in limits]
        samples = np.arange(len(limits))
        rows, owners = samples // n, np.arange(len(jobs))
        past: Any = None
        for step in range(limits.max()):
            if self._prompt:
                positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -last.shape[1] :]
                inputs = {"input_ids": last, "position_ids": positions, "logits_to_keep": 1}
            else:
                memory = BaseModelOutput(last_hidden_state=encoded)
                inputs = {"decoder_input_ids": last, "encoder_outputs": memory}
            forward = self._model(
                **inputs, attention_mask=mask, use_cache=True, **{self._cache_name: past}
            )
            past, logits = forward[self._cache_name], forward.logits[:, -1]
            if self._pad_id not in self._ends:
                logits[:, self._pad_id] = -torch.inf
            picks = pick_tokens(
                logits, torch.from_numpy(draws[owners, :, step]).to(device), strategy
            )
            picked = picks.cpu().numpy()[rows, samples % n]
            for sample, token in zip(samples, picked.tolist(), strict=True):
                outputs[sample].append(token)
            going = ~np.array(list(map(self._stops, picked.tolist()))) & (
                limits[samples] > step + 1
            )
            if not going.any():
                break
            samples, size = samples[going], logits.shape[1]
            branches, rows = np.unique(rows[going] * size + picked[going], return_inverse=True)
            parents, tokens = np.divmod(branches, size)
            last = torch.from_numpy(tokens[:, None]).to(device)
            if not np.array_equal(parents, np.arange(len(owners))):
                owners, kept = owners[parents], torch.from_numpy(parents).to(device)
                past.reorder_cache(kept)
                mask = mask[kept]
                if not self._prompt:
                    encoded = encoded[kept]
            if self._prompt:
                mask = torch.nn.functional.pad(mask, (0, 1), value=1)
        return [outputs[start : start + n] for start in range(0, len(outputs), n)]
