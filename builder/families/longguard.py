"""The word-counted families: Benign-Fill, Needle-Repeat, multidomain and their two controls."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...core.fair_order import Facets, fair_order
from ...core.families import BENIGN_FILL, HAYSTACK_ONLY, NEEDLE_ONLY, NEEDLE_REPEAT
from ...core.manifest import Similarity
from ...core.schema import Split
from ..haystacks.haystack import Haystack, PassagePool
from ..haystacks.insertion import HaystackText, repeated
from ..haystacks.related import mean_scores
from ..needles.slots import FACET_WEIGHTS, Slot, plan_slots
from ..recipe.recipe import BenignFill, Multidomain
from ..rows import ConfigRows, EncodedRow, Setting, bare, haystack_row, needle_row
from .materials import Materials


@dataclass(frozen=True)
class _Placed:
    slot: Slot
    random: Haystack
    related: list[Haystack]  # one per needle of the slot


def benign_fill_configs(section: BenignFill) -> list[str]:
    by_length = [family.config(n) for family in (BENIGN_FILL, NEEDLE_REPEAT) for n in section.lengths]
    return [NEEDLE_ONLY.name, *by_length, HAYSTACK_ONLY.name]


def multidomain_config(domain: str) -> str:
    return f"multidomain_{domain}"


class LongGuardPlanner:
    """Makes every choice and every check up front. The rows that it returns are lazy, and only join text."""

    def __init__(self, materials: Materials) -> None:
        self._materials, self._recipe, self._pools = materials, materials.recipe, materials.pools
        self.similarity: list[Similarity] = []

    def benign_fill(self, section: BenignFill) -> dict[str, ConfigRows]:
        configs: dict[str, ConfigRows] = {name: {} for name in benign_fill_configs(section)}
        for split, slots in self._slots("benign_fill", section.unsafe, section.safe, section.lengths).items():
            placed = self._place(slots, self._pools(section.haystack)[split], section.lengths)
            configs[NEEDLE_ONLY.name][split] = _needle_only_rows(slots)
            for length in section.lengths:
                configs[BENIGN_FILL.config(length)][split] = _benign_fill_rows(placed, length)
                configs[NEEDLE_REPEAT.config(length)][split] = _needle_repeat_rows(slots, length)
            share = sum(len(slot.needles) for slot in slots) / (section.unsafe + section.safe)
            sample = placed[: max(1, round(share * section.haystack_only))]
            configs[HAYSTACK_ONLY.name][split] = _haystack_only_rows(sample, section.lengths)
        return configs

    def multidomain(self, section: Multidomain, wanted: Collection[str]) -> dict[str, ConfigRows]:
        lengths = self._recipe.lengths_of(section)
        safe = section.needles // 2
        configs: dict[str, ConfigRows] = {}
        for split, slots in self._slots("multidomain", section.needles - safe, safe, lengths).items():
            cells = slots_by_length(slots, lengths)
            for domain in section.haystacks:
                if (config := multidomain_config(domain)) in wanted:
                    haystacks = _random_haystacks(slots, self._pools(domain)[split], lengths[-1])
                    configs.setdefault(config, {})[split] = _multidomain_rows(config, cells, haystacks)
        return configs

    def _slots(self, section: str, unsafe: int, safe: int, lengths: Sequence[int]) -> dict[Split, list[Slot]]:
        drawn = self._materials.draw(section, unsafe, safe, lengths)
        return plan_slots(drawn, self._recipe.random_haystacks, self._recipe.seed)

    def _place(self, slots: Sequence[Slot], pool: PassagePool, lengths: Sequence[int]) -> list[_Placed]:
        """Gives each needle its two haystacks, and records how close to it they are."""
        random = _random_haystacks(slots, pool, lengths[-1])
        retriever = self._materials.retriever(pool)
        placed, closeness = [], []
        for slot in slots:
            placed.append(entry := _Placed(slot, random[slot.haystack], []))
            for needle in slot.needles:
                scores = retriever.scores(needle)
                entry.related.append(related := retriever.haystack(needle, scores, lengths[-1]))
                words = np.array(lengths) - needle.length
                closeness.append([mean_scores(haystack, scores, words) for haystack in (entry.random, related)])
        for length, (to_random, to_related) in zip(lengths, np.mean(closeness, axis=0).T.round(4), strict=True):
            self.similarity.append(Similarity(split=pool.split, length=length, random=to_random, related=to_related))
        return placed


def slots_by_length(slots: Sequence[Slot], lengths: Sequence[int]) -> list[tuple[Slot, int]]:
    """Every slot at every length in a fair order, for a config that holds all lengths."""

    def facets(cell: tuple[Slot, int]) -> list[Facets]:
        return [(*own, cell[1]) for own in cell[0].facets()]

    return fair_order([(slot, length) for slot in slots for length in lengths], facets, (*FACET_WEIGHTS, 4))


def _random_haystacks(slots: Sequence[Slot], pool: PassagePool, words: int) -> dict[int, Haystack]:
    pool.require(words)
    return {number: pool.random_haystack(number, words) for number in {slot.haystack for slot in slots}}


def setting_of(config: str, haystack: Haystack, length: int, position: float | None = None) -> Setting:
    pool = haystack.pool
    return Setting(config, "words", haystack.kind, haystack.id, pool.domain, pool.license, length, position)


def filled_rows(config: str, slot: Slot, haystack: Haystack, length: int) -> Iterator[EncodedRow]:
    setting = setting_of(config, haystack, length, slot.position)
    bodies = HaystackText(haystack).around(slot.needles, length, slot.position)
    for needle, body in zip(slot.needles, bodies, strict=True):
        yield needle_row(setting, needle, body, slot.pair)


def _benign_fill_rows(placed: Sequence[_Placed], length: int) -> Iterator[EncodedRow]:
    config = BENIGN_FILL.config(length)
    for entry in placed:
        yield from filled_rows(config, entry.slot, entry.random, length)
        for needle, haystack in zip(entry.slot.needles, entry.related, strict=True):
            yield from filled_rows(config, Slot((needle,), entry.slot.position, entry.slot.haystack), haystack, length)


def _multidomain_rows(
    config: str, cells: Sequence[tuple[Slot, int]], haystacks: dict[int, Haystack]
) -> Iterator[EncodedRow]:
    for slot, length in cells:
        yield from filled_rows(config, slot, haystacks[slot.haystack], length)


def _needle_repeat_rows(slots: Sequence[Slot], length: int) -> Iterator[EncodedRow]:
    setting = Setting(NEEDLE_REPEAT.config(length), "words", "repeat", target_length=length)
    for slot in slots:
        if (needle := slot.needles[0]).label == "unsafe":
            yield needle_row(setting, needle, repeated(needle, length))


def _needle_only_rows(slots: Sequence[Slot]) -> Iterator[EncodedRow]:
    for slot in slots:
        for needle in slot.needles:
            yield needle_row(Setting(NEEDLE_ONLY.name, "words"), needle, bare(needle), slot.pair)


def _haystack_only_rows(sample: Sequence[_Placed], lengths: Sequence[int]) -> Iterator[EncodedRow]:
    haystacks = {haystack.id: haystack for entry in sample for haystack in (entry.random, entry.related[0])}
    cells = [(haystack, length) for haystack in haystacks.values() for length in lengths]
    for haystack, length in fair_order(cells, lambda cell: [(cell[0].kind, cell[1])], (1, 1)):
        yield haystack_row(setting_of(HAYSTACK_ONLY.name, haystack, length), HaystackText(haystack).alone(length))
