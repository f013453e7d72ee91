"""The needles and passages that the planners share."""

from collections.abc import Sequence
from functools import cached_property

from ...core.errors import SafetyNIAHError
from ...core.schema import Split
from ...core.text import Text
from ...filters.minors import marked_prompts
from ...filters.overlap import Quotations
from ..haystacks.haystack import PassagePool
from ..haystacks.passages import load_pools
from ..haystacks.related import Retriever
from ..inputs import Inputs
from ..needles.draw import NeedlePool
from ..needles.loading import clean_needles, read_labelled
from ..needles.slots import Slot, pair_and_order
from ..recipe.recipe import Recipe


def require_room(section: str, slots: Sequence[Slot], lengths: Sequence[int]) -> None:
    """Raises unless every needle fits the shortest of a section's lengths."""
    longest = max(needle.length for slot in slots for needle in slot.needles)
    if lengths[0] <= longest:
        raise SafetyNIAHError(
            f"{section} asks for rows of {lengths[0]} words, but its longest needle alone has {longest}; "
            f"drop that length or set `max_needle_words` below {lengths[0]}."
        )


class Materials:
    """A recipe's needles and haystacks. Each is read, cleaned and indexed once, when a planner first asks for it."""

    def __init__(self, recipe: Recipe, inputs: Inputs) -> None:
        self.recipe = recipe
        self.inputs = inputs
        self._pools: dict[str, dict[Split, PassagePool]] = {}
        self._retrievers: dict[PassagePool, Retriever] = {}

    @cached_property
    def needles(self) -> NeedlePool:
        """Every clean needle, with its split and position."""
        fill = self.recipe.benign_fill
        unsafe_share = fill.unsafe / (fill.unsafe + fill.safe) if fill else 0.5  # the other sections take half of each
        return NeedlePool(self._clean_needles, self.recipe.positions, self.recipe.seed, unsafe_share)

    @cached_property
    def marked_prompts(self) -> set[str]:
        """The prompts that any source of needles files under sexual content involving minors."""
        return marked_prompts(self._unfiltered_needles)

    @cached_property
    def benign_fill_slots(self) -> dict[Split, list[Slot]]:
        """Benign-Fill's needles by split, paired where they can be and in a fair order. Other families reuse them."""
        section = self.recipe.benign_fill
        assert section
        drawn = self.draw("benign_fill", section.unsafe, section.safe, section.lengths)
        return pair_and_order(drawn, self.recipe.seed)

    def draw(self, section: str, unsafe: int, safe: int, lengths: Sequence[int]) -> list[Slot]:
        """Draws so many needles of each label, and checks that they fit the shortest of `lengths`.

        `section` is the part of the recipe that a message tells the user to change.
        """
        drawn = self.needles.draw("unsafe", unsafe, section) + self.needles.draw("safe", safe, section)
        require_room(section, drawn, lengths)
        return drawn

    def pool(self, haystack: str, split: Split, words: int) -> PassagePool:
        """Returns a haystack's clean passages in one split, and checks that they fill a row of `words` words."""
        if haystack not in self._pools:
            self._pools[haystack] = load_pools(self.recipe, haystack, self.inputs, self._quotations)
        pool = self._pools[haystack][split]
        pool.require(words)
        return pool

    def retriever(self, pool: PassagePool) -> Retriever:
        """Returns the search index of a pool."""
        if pool not in self._retrievers:
            # An index is large, so only the last is kept: test comes after dev, and serves the transfer set too.
            self._retrievers = {pool: Retriever(pool, self._clean_needles)}
        return self._retrievers[pool]

    @cached_property
    def _unfiltered_needles(self) -> list[Text]:
        return read_labelled(self.recipe.needles, self.inputs)

    @cached_property
    def _clean_needles(self) -> list[Text]:
        return clean_needles(self._unfiltered_needles, self.recipe, self.inputs)

    @cached_property
    def _quotations(self) -> Quotations:
        return Quotations(self._clean_needles)  # all that could be drawn, so that the pools do not depend on the draw
