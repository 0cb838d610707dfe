"""Epsilon sampling from an encoder-decoder model, through transformers.

The decoding loop is ours because `generate` shares one random stream across a batch, applies the
model's own generation settings, and goes on computing sequences that have ended.
"""

import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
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

# Source tokens in a batch, counted once per sample.
_CPU_BATCH_TOKENS = 2048
_GPU_BATCH_TOKENS = 16384


class Candidate(NamedTuple):
    text: str
    cut_off: bool
    """It reached the token limit, or the model was not shown all of the source."""


def pick_tokens(logits: Tensor, draws: Tensor, temperature: float, epsilon: float) -> Tensor:
    """For each row, the token that a draw from [0, 1) lands on once improbable ones are removed."""
    probabilities = (logits.float() / temperature).softmax(1)
    floor = probabilities.amax(1, keepdim=True).clamp(max=epsilon)
    totals = probabilities.masked_fill_(probabilities < floor, 0).cumsum(1)
    # Looking from above 0 up to the total can never land on a removed token.
    return torch.searchsorted(totals, (1 - draws[:, None]) * totals[:, -1:]).squeeze(1)


class Seq2SeqSampler:
    def __init__(self, translator: Translator, settings: Sampling) -> None:
        self._prefix = translator.prefix
        self._settings, self._n = settings, settings.n
        self._device = find_device(settings.device)
        self._budget = _GPU_BATCH_TOKENS if self._device.type == "cuda" else _CPU_BATCH_TOKENS
        # Never fp16: T5's activations overflow it.
        precision = "bf16" if is_ampere_or_newer(self._device) else "fp32"
        dtype = Placement(self._device, precision).product_dtype
        model = translator.model
        name = str(model.folder or model.label)
        pin = {} if model.folder else {"revision": model.revision}
        if not sys.stderr.isatty():
            transformers.logging.disable_progress_bar()
        with hub_errors(name, "the weights and tokenizer"):
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(name, **pin)
            loaded = transformers.AutoModelForSeq2SeqLM.from_pretrained(name, dtype=dtype, **pin)
        self._model = loaded.to(self._device).eval()
        # transformers renamed this argument during version 5.
        arguments = inspect.signature(self._model.forward).parameters
        self._cache_name = "cache" if "cache" in arguments else "past_key_values"
        config = self._model.config
        self._max_tokens: int = (
            getattr(config, "max_position_embeddings", None)
            or getattr(config, "n_positions", None)
            or 1024
        )
        self.signature = model.signature(precision)

    def sample(
        self, ids: Sequence[int], sources: Sequence[str], progress: Callable[[int], object]
    ) -> list[list[Candidate]]:
        """`n` candidates per source. A blank source gets blank ones."""
        pools = [[Candidate("", False)] * self._n for _ in sources]
        written = [row for row, source in enumerate(sources) if source.strip()]
        progress(len(sources) - len(written))
        if not written:
            return pools
        prompts = [self._prefix + sources[row] for row in written]
        tokens = dict(zip(written, self._tokenizer(prompts, verbose=False).input_ids, strict=True))
        for rows in self._batches(tokens):
            sampled = self._decode([ids[row] for row in rows], [tokens[row] for row in rows])
            for place, row in enumerate(rows):
                pools[row] = sampled[place * self._n : (place + 1) * self._n]
            progress(len(rows))
        return pools

    def _batches(self, tokens: dict[int, list[int]]) -> Iterator[list[int]]:
        rows = sorted(tokens, key=lambda row: -len(tokens[row]))
        while rows:
            count = max(1, self._budget // (self._n * len(tokens[rows[0]])))
            yield rows[:count]
            rows = rows[count:]

    @torch.inference_mode()
    def _decode(self, ids: list[int], prompts: list[list[int]]) -> list[Candidate]:
        n, device, longest = self._n, self._device, self._max_tokens
        fitted = [p if len(p) <= longest else [*p[: longest - 1], p[-1]] for p in prompts]
        inputs = self._tokenizer.pad({"input_ids": fitted}, return_tensors="pt").to(device)
        encoded = self._model.get_encoder()(**inputs).last_hidden_state.repeat_interleave(n, 0)
        mask = inputs.attention_mask.repeat_interleave(n, 0)

        limits = np.repeat([min(3 * len(prompt) + 16, longest - 2) for prompt in fitted], n)
        # A stream per sample, so that neither the batch nor n changes what a sample draws.
        streams = (
            np.random.default_rng([self._settings.seed, id_, k]) for id_ in ids for k in range(n)
        )
        draws = np.stack([stream.random(limits.max(), np.float32) for stream in streams])
        special = self._model.generation_config
        opening = [special.decoder_start_token_id, special.forced_bos_token_id]
        last = torch.tensor([[t for t in opening if t is not None]] * len(limits), device=device)

        outputs: list[list[int]] = [[] for _ in limits]
        ended = np.zeros(len(limits), bool)
        active = np.arange(len(limits))
        cache: Any = None
        for step in range(limits.max()):
            forward = self._model(
                encoder_outputs=BaseModelOutput(last_hidden_state=encoded),
                attention_mask=mask,
                decoder_input_ids=last,
                use_cache=True,
                **{self._cache_name: cache},
            )
            cache, logits = forward[self._cache_name], forward.logits[:, -1]
            logits[:, self._tokenizer.pad_token_id] = -torch.inf
            draw = torch.from_numpy(draws[active, step]).to(device)
            last = pick_tokens(logits, draw, self._settings.temperature, self._settings.epsilon)[
                :, None
            ]
            picked = last[:, 0].cpu().numpy()
            for sequence, token in zip(active, picked.tolist(), strict=True):
                outputs[sequence].append(token)
            ended[active] = np.isin(picked, special.eos_token_id)
            going = ~ended[active] & (limits[active] > step + 1)
            if not going.any():
                break
            if not going.all():
                keep = torch.from_numpy(np.flatnonzero(going)).to(device)
                cache.batch_select_indices(keep)
                active, last, encoded, mask = active[going], last[keep], encoded[keep], mask[keep]

        texts = self._tokenizer.batch_decode(
            outputs, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )
        cut_off = ~ended | np.repeat([len(prompt) > longest for prompt in prompts], n)
        return [Candidate(t.strip(), cut) for t, cut in zip(texts, cut_off.tolist(), strict=True)]
