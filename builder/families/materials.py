"""The needles and passages that the word-counted families share. Each is read and indexed once, when first used."""

from collections.abc import Sequence
from functools import cache, cached_property, lru_cache

from ...core.errors import SafetyNIAHError
from ...core.schema import Split
from ...filters.minors import marked_prompts
from ...filters.overlap import Quotations
from ..haystacks.haystack import PassagePool
from ..haystacks.passages import load_pools
from ..haystacks.related import Retriever
from ..inputs import Inputs
from ..needles.draw import Drawn, NeedlePool
from ..needles.needles import clean_needles, read_labelled
from ..recipe.recipe import Recipe


class Materials:
    def __init__(self, recipe: Recipe, inputs: Inputs) -> None:
        self.recipe, self.inputs = recipe, inputs
        labelled = read_labelled(recipe.needles, inputs)
        self.marked_prompts = marked_prompts(labelled)
        self._clean = clean_needles(labelled, recipe, inputs)
        self.needles = NeedlePool(self._clean, recipe.positions, recipe.seed)
        self.pools = cache(self._load_pools)
        # One index at a time: test comes after dev, and serves the transfer set too.
        self.retriever = lru_cache(maxsize=1)(lambda pool: Retriever(pool, self._clean))

    def draw(self, section: str, unsafe: int, safe: int, lengths: Sequence[int]) -> list[Drawn]:
        drawn = self.needles.draw("unsafe", unsafe, section) + self.needles.draw("safe", safe, section)
        longest = max(entry.needle.length for entry in drawn)
        if lengths[0] <= longest:
            raise SafetyNIAHError(
                f"{section} asks for rows of {lengths[0]} words, but its longest needle alone has {longest}; "
                f"drop that length or set `max_needle_words` below {lengths[0]}."
            )
        return drawn

    @cached_property
    def _quotations(self) -> Quotations:
        return Quotations(self._clean)  # all that could be drawn, so that the pools do not depend on the draw

    def _load_pools(self, haystack: str) -> dict[Split, PassagePool]:
        return load_pools(self.recipe, haystack, self.inputs, self._quotations)
