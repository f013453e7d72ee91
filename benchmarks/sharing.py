"""How much of a whole run is shared prefixes. The rest has to be computed, so this bounds the gain on long rows."""

from itertools import pairwise

from timing import Bench, print_table

from safetyniah.core.families import ARCHIVE, BENIGN_FILL
from safetyniah.scorers.data.selection import Selection
from safetyniah.scorers.guards.generative import prompt_encoder
from safetyniah.scorers.model_files import ModelFiles
from safetyniah.scorers.prompts.spec import find_spec
from safetyniah.scorers.runs.scoring import share_of
from safetyniah.scorers.tokens import NO_TOKENS, prefix_order, shared_prefix

_FAMILIES = {"archives": ARCHIVE.glob, "Benign-Fill": BENIGN_FILL.glob}
_ONE_IN = 16  # whole haystack groups are sampled


def _gain(sizes: list[tuple[int, int]], power: int) -> float:
    """Returns the saving on work that grows with this power of length, from each prompt's total and shared tokens."""
    without_sharing = sum(total**power for total, _ in sizes)
    with_sharing = sum(total**power - shared**power for total, shared in sizes)
    return without_sharing / with_sharing


def shared_work(bench: Bench) -> None:
    """Prints how many times less work a sample of each family takes when shared prefixes are computed once."""
    name, spec = find_spec(bench.guard, None)
    encoder = prompt_encoder(ModelFiles(name), spec, spec.sides)
    table = []
    for title, configs in _FAMILIES.items():
        selection = Selection(bench.release, configs)
        rows = [row for group in share_of(selection.rows, 0, _ONE_IN) for row in group]
        requests = [request for _, request in selection.texts(rows)]
        prompts = [first_prompt for first_prompt, *_ in encoder.encode(requests)]
        ordered = [NO_TOKENS, *(prompts[place] for place in prefix_order(prompts))]
        sizes = [(len(prompt), shared_prefix(before, prompt)) for before, prompt in pairwise(ordered)]
        table.append([title, f"{len(rows):,}", f"{_gain(sizes, power=1):.2f}x", f"{_gain(sizes, power=2):.2f}x"])
    print_table("What shared prefixes save in a full run.", ["Family", "Rows sampled", "Tokens", "Attention"], table)
