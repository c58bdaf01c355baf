"""Load training examples in chunks, prefetching them on spare threads."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from glorot.config.schema import RunConfig
from glorot.data.examples import Dataset
from glorot.engines.protocol import Engine, Floats, Labels

# Per engine call: enough to amortize Python's overhead, and few enough to stay in cache.
CHUNK_EXAMPLE_COUNT, CHUNK_VALUE_COUNT = 500, 2**19
# A GPU idles between calls, and consumes examples faster than one core generates them.
GPU_CHUNK_FACTOR, GPU_PREFETCH_THREAD_COUNT = 8, 4


def load_examples(
    config: RunConfig, dataset: Dataset, split: str, first_update: int, example_count: int
) -> tuple[Floats, Labels]:
    """Return the encoded examples of a stream, from the batch of `first_update` on."""
    start = first_update * config.batch_size
    examples, labels = dataset.stream(config.seed, split, start, example_count)
    return dataset.encoding.encode_inputs(examples), labels


def iterate_chunks(
    config: RunConfig, dataset: Dataset, engine: Engine, split: str, start: int, stop: int
) -> Iterator[tuple[Floats, Labels]]:
    """Yield the examples of updates `start` to `stop`, a whole number of batches at a time."""
    is_cpu = engine.device.type == "cpu"
    factor, thread_count = (1, 1) if is_cpu else (GPU_CHUNK_FACTOR, GPU_PREFETCH_THREAD_COUNT)
    example_count = factor * min(CHUNK_EXAMPLE_COUNT, CHUNK_VALUE_COUNT // dataset.encoding.size)
    step = max(1, example_count // config.batch_size)

    def load_chunk(update: int) -> tuple[Floats, Labels]:
        count = min(step, stop - update) * config.batch_size
        return load_examples(config, dataset, split, update, count)

    pending = deque(range(start, stop, step))
    prefetched: deque[Future[tuple[Floats, Labels]]] = deque()
    with ThreadPoolExecutor(thread_count) as pool:
        while prefetched or pending:
            get_chunk = (
                prefetched.popleft().result
                if prefetched
                else partial(load_chunk, pending.popleft())
            )
            while pending and len(prefetched) < min(thread_count, engine.count_spare_threads()):
                prefetched.append(pool.submit(load_chunk, pending.popleft()))
            yield get_chunk()
