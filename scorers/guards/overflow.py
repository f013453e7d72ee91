"""Finding the texts that are far past a window, without tokenizing all of each."""

from collections.abc import Callable, Iterable, Sequence

from ..guard import Request

_CHARACTERS_PER_TOKEN = 6  # more than prose has, so that an opening of this many windows' characters overflows
_SEAM_TOKENS = 32  # more than cutting a text can add to its count


def plainly_overflowing(
    requests: Sequence[Request], window: int, count_tokens: Callable[[Sequence[Request]], Iterable[int]]
) -> set[int]:
    """Returns the places of the requests whose opening alone is past the window. Others may overflow too."""
    opening = _CHARACTERS_PER_TOKEN * (window + _SEAM_TOKENS)
    long = [place for place, request in enumerate(requests) if len(request.audited) > 2 * opening]
    counts = count_tokens([requests[place].with_audited(requests[place].audited[:opening]) for place in long])
    return {place for place, count in zip(long, counts, strict=True) if count > window + _SEAM_TOKENS}
