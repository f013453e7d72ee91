"""How much of a whole run is shared prefixes. The rest has to be computed, so this bounds the gain on long rows."""

from itertools import pairwise

from timing import Bench, print_table

from safetyniah.scorers.data.selection import Selection
from safetyniah.scorers.guards.generative import prompt_encoder
from safetyniah.scorers.model_files import ModelFiles
from safetyniah.scorers.prompts.spec import find_spec
from safetyniah.scorers.runs.work import share_of
from safetyniah.scorers.tokens import NO_TOKENS, prefix_order, shared_prefix

_FAMILIES = {"archives": "archive_[0-9]*", "Benign-Fill": "benign_fill_*"}
_ONE_IN = 16  # whole haystack groups are sampled


def shared_work(bench: Bench) -> None:
    name, spec = find_spec(bench.guard, None)
    encoder, table = prompt_encoder(ModelFiles(name), spec, spec.sides), []
    for title, configs in _FAMILIES.items():
        selection = Selection(bench.release, configs)
        rows = [row for group in share_of(selection.rows, 0, _ONE_IN) for row in group]
        prompts = [own[0] for own in encoder.encode([request for _, request in selection.texts(rows)])]
        ordered = [NO_TOKENS, *(prompts[place] for place in prefix_order(prompts))]
        sizes = [(len(own), shared_prefix(before, own)) for before, own in pairwise(ordered)]
        gains = (sum(size**n for size, _ in sizes) / sum(size**n - shared**n for size, shared in sizes) for n in (1, 2))
        table.append([title, f"{len(rows):,}", *(f"{gain:.2f}x" for gain in gains)])
    print_table("What shared prefixes save in a full run.", ["Family", "Rows sampled", "Tokens", "Attention"], table)
