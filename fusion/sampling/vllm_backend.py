"""LLMs on vLLM. One thread feeds the engine from every shard in hand, so its queue stays full."""

import os
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, as_completed
from dataclasses import dataclass, field
from itertools import count
from queue import SimpleQueue
from typing import Any

from fusion.errors import FusionError
from fusion.recipe import Sampling
from fusion.sampling.model import Translator
from fusion.sampling.strategy import GREEDY, UNREAD, Candidate, Request, Strategy

_ENVIRONMENT = {
    "VLLM_NO_USAGE_STATS": "1",
    # An engine stays on one machine, so it needs no other address and no route to find one.
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_LOGGING_LEVEL": "WARNING",
    "VLLM_LOGGING_STREAM": "ext://sys.stderr",
    # A fork would inherit this process's threads and its hold on the GPU.
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",
}
# Several times what the largest engine runs at once.
_MOST_SEQUENCES = 8192

type _Search = Generator[list[tuple[list[int], Any]], list[Any], list[Candidate]]
"""Yields prompts with their parameters, and is sent the engine's output for each."""


@dataclass
class _Task:
    search: _Search
    future: Future[list[Candidate]] = field(default_factory=Future)
    outputs: dict[str, Any] = field(default_factory=dict)


def open_engine(translator: Translator, settings: Sampling) -> Any:
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    import vllm

    model, revision = translator.location
    options: dict[str, Any] = {
        "revision": revision,
        "tokenizer_revision": revision,
        "enable_prefix_caching": True,
        "tensor_parallel_size": settings.tensor_parallel,
        "max_logprobs": max(20, 2 * settings.n),
        "use_tqdm_on_load": False,
    }
    if settings.tensor_parallel > 1:
        options["distributed_executor_backend"] = "mp"  # Ray has given this actor its GPUs already
    if Strategy.of(settings, is_llm=True).epsilon:
        options["logits_processors"] = ["fusion.sampling.vllm_epsilon:Epsilon"]
    try:
        return vllm.LLM(model, **options | settings.engine_options)
    except (TypeError, ValueError, RuntimeError) as error:
        raise FusionError(
            f"vLLM could not start {model}: {' '.join(str(error).split())[:500]} A model that is "
            "too large needs a higher tensor_parallel, or engine max_model_len=4096."
        ) from error


def sampling_parameters(strategy: Strategy, **more: Any) -> Any:
    """Given in full, so that the model's own generation settings do not apply."""
    import vllm

    return vllm.SamplingParams(
        n=strategy.n,
        temperature=0.0 if strategy.name == "greedy" else strategy.temperature,
        top_p=strategy.top_p,
        extra_args={"epsilon": strategy.epsilon},
        output_kind=vllm.sampling_params.RequestOutputKind.FINAL_ONLY,
        **more,
    )


class Vllm:
    def __init__(self, translator: Translator, settings: Sampling) -> None:
        assert translator.prompt
        self._prompt, self._settings = translator.prompt, settings
        self.llm = open_engine(translator, settings)
        self._engine = self.llm.llm_engine
        self._tokenizer, self._tokenizer_lock = translator.tokenizer(), threading.Lock()
        dtype = str(self._engine.model_config.dtype).removeprefix("torch.")
        self.signature = f"{translator.model.signature(dtype)}|engine:vllm"
        self._queue: SimpleQueue[_Task | None] = SimpleQueue()
        self._running: dict[str, _Task] = {}
        self._numbers = count()
        self._closing = False
        self._failure: Future[list[Candidate]] = Future()
        self._thread = threading.Thread(target=self._drive, name="vllm", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing = True
        self._queue.put(None)
        self._thread.join()
        self._engine.engine_core.shutdown()

    def generate(
        self, requests: Sequence[Request], strategy: Strategy, done: Callable[[Request], object]
    ) -> list[list[Candidate]]:
        with self._tokenizer_lock:
            prompts = self._prompt.encode(self._tokenizer, [request.text for request in requests])
        tasks = [
            _Task(self._search(*pair, strategy)) for pair in zip(requests, prompts, strict=True)
        ]
        # The longest go first, so that the last to finish are short.
        for place in sorted(range(len(tasks)), key=lambda place: -len(prompts[place])):
            self._queue.put(tasks[place])
        waiting = {task.future: request for task, request in zip(tasks, requests, strict=True)}
        finished = as_completed([self._failure, *waiting])
        for _, future in zip(tasks, finished, strict=False):
            future.result()
            done(waiting[future])
        return [task.future.result() for task in tasks]

    def _drive(self) -> None:
        try:
            while not self._closing:
                has_room = self._engine.get_num_unfinished_requests() < _MOST_SEQUENCES
                if not self._running or (has_room and not self._queue.empty()):
                    if task := self._queue.get():
                        self._advance(task, None)
                    continue
                for output in self._engine.step():
                    if output.finished:
                        task = self._running.pop(output.request_id)
                        task.outputs[output.request_id] = output
                        if None not in task.outputs.values():
                            self._advance(task, list(task.outputs.values()))
            raise FusionError("Sampling was stopped.")
        except Exception as error:
            self._failure.set_exception(error)

    def _advance(self, task: _Task, outputs: list[Any] | None) -> None:
        try:
            asked = next(task.search) if outputs is None else task.search.send(outputs)
        except StopIteration as stop:
            task.future.set_result(stop.value)
            return
        task.outputs = {str(next(self._numbers)): None for _ in asked}
        prompts = self._engine.renderer.render_cmpl([{"prompt_token_ids": ids} for ids, _ in asked])
        for name, prompt, (_, parameters) in zip(task.outputs, prompts, asked, strict=True):
            self._running[name] = task
            self._engine.add_request(name, prompt, parameters)

    def _search(self, request: Request, ids: list[int], strategy: Strategy) -> _Search:
        room = self._engine.model_config.max_model_len - len(ids)
        if (limit := min(self._settings.token_limit(request.text), room)) < 1:
            return UNREAD
        if strategy.name == "beam":
            return (yield from self._beam_search(ids, strategy.n, limit))
        stop = None if self._prompt.is_chat else "\n"
        (reply,) = yield [
            (ids, sampling_parameters(strategy, seed=request.seed(), max_tokens=limit, stop=stop))
        ]
        return [Candidate(one.text, one.finish_reason != "stop") for one in reply.outputs] or UNREAD

    def _beam_search(self, ids: list[int], width: int, limit: int) -> _Search:
        """vLLM's own cannot stop at a line's end, and takes the engine to itself."""
        step = sampling_parameters(GREEDY, max_tokens=1, logprobs=2 * width)
        ends = self._engine.input_processor.generation_config_fields.get("eos_token_id", [])
        ends = {self._tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}
        beams: list[tuple[float, list[int]]] = [(0.0, [])]
        ended: list[tuple[float, list[int], bool]] = []
        for length in range(1, limit + 1):
            replies = yield [(ids + tokens, step) for _, tokens in beams]
            options = [
                (total + choice.logprob, [*tokens, token], choice.decoded_token or "")
                for (total, tokens), reply in zip(beams, replies, strict=True)
                for token, choice in reply.outputs[0].logprobs[0].items()
            ]
            beams = []
            for rank, (total, tokens, text) in enumerate(sorted(options, reverse=True)):
                if tokens[-1] in ends or ("\n" in text and not self._prompt.is_chat):
                    ended += [(total / length, tokens, False)] * (rank < width)
                elif len(beams) < width:
                    beams.append((total, tokens))
            ended = sorted(ended, reverse=True)[:width]
            if not beams or (len(ended) == width and ended[-1][0] >= beams[0][0] / length):
                break
        else:
            ended += ((total / limit, tokens, True) for total, tokens in beams)
        with self._tokenizer_lock:
            return [
                Candidate(self._tokenizer.decode(tokens, skip_special_tokens=True), cut_off)
                for _, tokens, cut_off in sorted(ended, reverse=True)[:width]
            ]
