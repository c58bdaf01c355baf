"""The evaluation grid: the updates at which every run is measured, whatever its length."""

UPDATES_PER_EPOCH = 20_000  # the paper's "epoch"
PROBE_EXAMPLE_COUNT = 300  # test examples behind the layer statistics, as in the paper
EARLY_POINTS = (0, *(digit * 10**power for power in range(4) for digit in (1, 2, 5)), 10_000)


def list_grid_points(last_update: int) -> list[int]:
    """Return the grid points from 0 to `last_update`, inclusive."""
    epochs = range(UPDATES_PER_EPOCH, last_update + 1, UPDATES_PER_EPOCH)
    return [*(point for point in EARLY_POINTS if point <= last_update), *epochs]


def is_on_grid(update: int) -> bool:
    return update in EARLY_POINTS or update % UPDATES_PER_EPOCH == 0


def get_next_grid_point(update: int) -> int:
    next_epoch = (update // UPDATES_PER_EPOCH + 1) * UPDATES_PER_EPOCH
    return next((point for point in EARLY_POINTS if point > update), next_epoch)


def is_histogram_point(update: int) -> bool:
    """Return whether `update` is 0 or a power of ten, where histograms are stored permanently."""
    return str(update).rstrip("0") in ("", "1")
