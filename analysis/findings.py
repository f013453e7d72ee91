"""Says in plain words what an analysis shows. A difference counts only if its two intervals do not overlap."""

from dataclasses import dataclass

from ..core.families import BENIGN_FILL, NEEDLE_REPEAT
from ..reports.tables import with_interval
from ..scorers.metrics.intervals import Estimate
from .records import Record, Records, Tables, where

_SIGNIFICANT = 0.05


@dataclass(frozen=True)
class Findings:
    """The conclusion of an analysis, and the evidence for it."""

    conclusion: str
    evidence: dict[str, str]  # by the name of the figure that shows it


def findings_of(tables: Tables) -> Findings:
    """Reads an analysis's tables, setting the shortest length against the longest."""
    evidence = {
        "margins": _recall_by_length(tables),
        "attention": _attention_by_length(tables),
        "interventions": _effect_of_interventions(tables),
        "heads": _top_heads(tables),
    }
    return Findings(_conclusion(tables), evidence)


def recall_of(record: Record) -> str:
    """Writes the recall in a table's row, with its interval."""
    return with_interval(Estimate(value=record["recall"], low=record["low"], high=record["high"], n=0), decimals=0)


def _conclusion(tables: Tables) -> str:
    diluted = where(tables["margins"], family=BENIGN_FILL.name)
    short, long = diluted[0], diluted[-1]
    if short is long:
        return "One length cannot show what length does. Choose --configs with two or more that fit the window."
    span = f"from {short['length']:,} to {long['length']:,} words"
    if long["recall"] >= short["recall"]:
        return f"On these rows the guard's recall does not fall {span}, so there is no loss to explain."

    at_longest = _interventions_at_longest(tables)
    shown_needle, controls = at_longest["needle only"], (at_longest["none"], at_longest["random span only"])
    loses_attention = tables["attention"][-1]["needle"] < tables["attention"][0]["needle"]
    recovers = all(shown_needle["recall"] > control["recall"] for control in controls)
    is_loss_sure = _is_above(short, long)
    if not (loses_attention and recovers):
        doubt = "" if is_loss_sure else ", though within error"
        why = "hiding the haystack does not beat its controls" if loses_attention else "the needle keeps its share"
        return f"Recall falls {span}{doubt}, but these rows do not put that down to lost attention: {why}."
    story = (
        f"{span} the needle gets less attention and recall falls, and hiding the haystack wins some or all of it back"
    )
    if is_loss_sure and all(_is_above(shown_needle, control) for control in controls):
        return f"The haystack draws the guard's attention from the needle: {story}."
    return (
        f"These rows suggest, but are too few to show, that the haystack draws attention from the needle: {story}. "
        "A higher --limit narrows the intervals."
    )


def _recall_by_length(tables: Tables) -> str:
    ends = _ends(where(tables["margins"], family=BENIGN_FILL.name))
    rates = " and ".join(f"{recall_of(end)} of {end['rows']:,} unsafe rows at {end['length']:,} words" for end in ends)
    text = f"It catches {rates}."
    for repeated in where(tables["margins"], family=NEEDLE_REPEAT.name, length=ends[-1]["length"]):
        text += f" With the needle repeated to that length, and no haystack, it catches {recall_of(repeated)}."
    return text


def _attention_by_length(tables: Tables) -> str:
    shares = " and ".join(f"{end['needle']:.1%} at {end['length']:,} words" for end in _ends(tables["attention"]))
    text = f"The needle's share of attention is {shares}."
    (link,) = where(tables["correlations"], to="margin")
    if link["r"] is None:
        return text
    figures = f"(r = {link['r']:.2f}, p = {link['p']:.2g})"
    if link["p"] >= _SIGNIFICANT:
        return f"{text} Within a length, its link to the verdict's margin is within error {figures}."
    leaning = "unsafe" if link["r"] > 0 else "safe"
    return f"{text} Within a length, the more it gets, the more the guard leans to {leaning} {figures}."


def _effect_of_interventions(tables: Tables) -> str:
    at_longest = _interventions_at_longest(tables)
    recalls = {name: recall_of(record) for name, record in at_longest.items()}
    factor = list(at_longest)[-1].removeprefix("random heads x")  # the strongest comes last
    return (
        f"At {at_longest['none']['length']:,} words, hiding the haystack takes recall from {recalls['none']} to "
        f"{recalls['needle only']}; showing only a random span instead gives {recalls['random span only']}. "
        f"Giving the needle {factor} times its weight in the top heads gives {recalls[f'top heads x{factor}']}, and "
        f"in random heads {recalls[f'random heads x{factor}']}."
    )


def _top_heads(tables: Tables) -> str:
    (guard,) = where(tables["concentration"], model="guard")
    text = f"The top 5% of heads give {guard['top_5_percent']:.0%} of all attention on the needle."
    for base in where(tables["concentration"], model="base"):
        text += f" Of those heads, {base['top_shared']:.0%} are top heads in the base model too."
    return text


def _interventions_at_longest(tables: Tables) -> dict[str, Record]:
    records = tables["interventions"]
    return {record["intervention"]: record for record in where(records, length=records[-1]["length"])}


def _ends(by_length: Records) -> Records:
    """Returns the rows of the shortest and the longest length, or the only one."""
    return [by_length[0], by_length[-1]] if len(by_length) > 1 else by_length


def _is_above(higher: Record, lower: Record) -> bool:
    """Says whether one recall is above another beyond error."""
    return bool(higher["low"] > lower["high"])
