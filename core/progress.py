"""Progress bars, drawn on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

Advance = Callable[[int], object]


@contextmanager
def progress_bar(description: str, total: int, unit: str, *, show: bool) -> Iterator[Advance]:
    """Yields a function that reports finished work. The bar shows the rate and the time left."""
    # No smoothing: row lengths vary a hundredfold, so only the overall rate predicts the end.
    with tqdm(
        desc=description,
        total=total,
        unit=f" {unit}",
        unit_scale=total > 9999,
        smoothing=0,
        mininterval=1,
        disable=not show,
    ) as bar:
        yield bar.update
