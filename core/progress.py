"""Progress bars, drawn on standard error."""

import time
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


@contextmanager
def weighted_progress_bar(
    description: str, rows: int, share_done: Callable[[], float], *, show: bool
) -> Iterator[Advance]:
    """Yields a function that reports finished rows. The bar and the time left follow `share_done`, not their count."""
    layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
    with tqdm(desc=description, total=1, bar_format=layout, smoothing=0, disable=not show) as bar:
        done, next_drawing = 0, 0.0

        def advance(count: int) -> None:
            nonlocal done, next_drawing
            done += count
            if show and (done == rows or time.monotonic() > next_drawing):
                bar.n, next_drawing = share_done(), time.monotonic() + 1
                bar.set_postfix_str(f"{done:,} of {rows:,} rows")

        advance(0)
        yield advance
