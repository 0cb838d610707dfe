"""Runs many searches at once, merging what they ask for into batches for one scorer."""

import logging
import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from fusion.errors import FusionError
from fusion.metrics.steps import Scorer, Sentence, Steps, advance, finish
from fusion.search.protocol import UNSCORED, Job

# One batch is being tokenised, one is on the device, and one is going back to its searches.
_BATCHES_IN_FLIGHT = 3
_SMALLEST_BATCH = 128

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Task[T]:
    """One row's job, and what it is waiting for."""

    index: int
    job: Job[T]
    sentence: Sentence = field(init=False)
    asked: list[str] = field(default_factory=list)
    unseen: list[str] = field(default_factory=list)
    outcome: T = field(init=False)


class Scheduler[T]:
    """Batches depend on the order of the searches alone, never on timing, so runs repeat."""

    def __init__(self, scorer: Scorer, most_open: float = math.inf) -> None:
        """`most_open` limits the jobs under way, where each holds much memory."""
        self._scorer = scorer
        self._most_open = most_open
        self._open_jobs = 0
        self._waiting: deque[Task[T]] = deque()
        self._finished: list[Task[T]] = []
        self._open_hypotheses = 0
        self._last_success: tuple[Sentence, str] | None = None
        self._first_error: Exception | None = None

    def run(self, jobs: Iterable[Job[T]]) -> Iterator[Task[T]]:
        """Yields each task as its job ends."""
        unstarted = (Task(index, job) for index, job in enumerate(jobs))
        capacity = _BATCHES_IN_FLIGHT * self._scorer.batch_size
        in_flight: list[Iterator[None]] = []
        while True:
            while (
                self._open_hypotheses < capacity
                and self._open_jobs < self._most_open
                and (task := next(unstarted, None))
            ):
                self._open_jobs += 1
                self._resume(task, None)
            yield from self._finished
            self._finished.clear()
            if self._waiting:
                in_flight.insert(0, self._score(self._next_batch()))
            elif not in_flight:
                break
            in_flight = advance(in_flight)
        if self._first_error and not self._last_success:
            raise self._first_error

    def _resume(self, task: Task[T], reply: list[float] | None) -> None:
        """Runs a job until it ends or asks for a string that it has not had scored."""
        try:
            sentence, asked = next(task.job) if reply is None else task.job.send(reply)
            while not (unseen := [t for t in dict.fromkeys(asked) if t not in sentence.scores]):
                sentence, asked = task.job.send([sentence.scores[text] for text in asked])
        except StopIteration as stop:
            task.outcome = stop.value
            self._open_jobs -= 1
            self._finished.append(task)
        else:
            task.sentence, task.asked, task.unseen = sentence, asked, unseen
            self._open_hypotheses += len(unseen)
            self._waiting.append(task)

    def _next_batch(self) -> list[Task[T]]:
        # When few searches are left, sharing them out keeps host and device working at once.
        share = max(self._open_hypotheses // _BATCHES_IN_FLIGHT, _SMALLEST_BATCH)
        room = min(share, self._scorer.batch_size)
        batch = []
        while self._waiting and room > 0:
            batch.append(self._waiting.popleft())
            room -= len(batch[-1].unseen)
        return batch

    def _score(self, batch: list[Task[T]]) -> Iterator[None]:
        try:
            scores = yield from self._steps(batch)
        except FusionError:
            raise
        except Exception:
            scores = [score for task in batch for score in self._score_alone(task)]
        self._open_hypotheses -= len(scores)
        usable = (score if math.isfinite(score) else UNSCORED for score in scores)
        for task in batch:
            known = task.sentence.scores
            known.update(zip(task.unseen, usable, strict=False))
            self._resume(task, [known[text] for text in task.asked])

    def _steps(self, batch: list[Task[T]]) -> Steps:
        sentences = [task.sentence for task in batch for _ in task.unseen]
        texts = [text for task in batch for text in task.unseen]
        scores = yield from self._scorer.steps(sentences, texts)
        self._last_success = sentences[0], texts[0]
        return scores

    def _score_alone(self, task: Task[T]) -> list[float]:
        """Finds out whether this sentence is what made its batch fail."""
        try:
            return finish(self._steps([task]))
        except Exception as error:
            if self._last_success:
                # If what worked before fails too, the scorer is broken and no row is to blame.
                sentence, text = self._last_success
                unremembered = Sentence(sentence.source, sentence.references, sentence.pool)
                finish(self._scorer.steps([unremembered], [text]))
            if not self._first_error:
                self._first_error = error
                log.warning("The metric failed on a row, which will be flagged: %r", error)
            return [UNSCORED] * len(task.unseen)
