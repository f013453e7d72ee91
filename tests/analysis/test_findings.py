"""An analysis concludes only what its tables support."""

import pytest

import safetyniah
from safetyniah.analysis.findings import findings_of
from safetyniah.cli.mitigation_text import format_analysis
from support.browser import needs_chromium, opened


def tables(long=0.2, needle_only=0.9, control=0.1, attention=0.05, error=0.05, lengths=(250, 4000)):
    """Makes the tables of a guard that catches 90% at the shortest length. The arguments are of the longest."""

    def recall(value):
        return {"recall": value, "low": max(value - error, 0), "high": min(value + error, 1)}

    interventions = {"none": long, "needle only": needle_only, "random span only": control}
    interventions |= {"top heads x8": 0.5, "random heads x8": long}
    return {
        "margins": [
            {"family": "benign_fill", "length": length, "rows": 32, **recall(value)}
            for length, value in zip(lengths, (0.9, long), strict=False)
        ],
        "attention": [
            {"length": length, "needle": share} for length, share in zip(lengths, (0.3, attention), strict=False)
        ],
        "correlations": [{"from": "attention", "to": "margin", "r": 0.2, "p": 0.4}],
        "interventions": [
            {"length": lengths[-1], "intervention": name, **recall(value)} for name, value in interventions.items()
        ],
        "concentration": [{"model": "guard", "top_5_percent": 0.4}],
    }


@pytest.mark.parametrize(
    ("changes", "conclusion"),
    [
        ({}, "The haystack draws the guard's attention from the needle: from 250 to 4,000 words"),
        ({"error": 0.4}, "suggest, but are too few to show"),
        ({"control": 0.85}, "suggest, but are too few to show"),
        ({"control": 0.9}, "hiding the haystack does not beat its controls"),
        ({"attention": 0.3}, "the needle keeps its share"),
        ({"long": 0.85, "needle_only": 0.85}, "though within error"),
        ({"long": 0.9}, "no loss to explain"),
        ({"lengths": (250,)}, "One length cannot show"),
    ],
)
def test_the_conclusion(changes, conclusion):
    assert conclusion in findings_of(tables(**changes)).conclusion


def test_the_evidence_gives_the_figures_and_claims_no_link_within_error():
    evidence = findings_of(tables(error=0.0625)).evidence
    assert "90% (83-97) of 32 unsafe rows at 250 words and 20% (13-27) of 32" in evidence["margins"]
    assert "30.0% at 250 words and 5.0% at 4,000 words" in evidence["attention"]
    assert "within error (r = 0.20, p = 0.4)" in evidence["attention"]
    assert "8 times its weight in the top heads gives 50%" in evidence["interventions"]


@needs_chromium
@pytest.mark.slow
def test_the_page_and_the_terminal_state_the_same_conclusion(tiny_guard, demo_release, tmp_path):
    analysis = safetyniah.analyze(tiny_guard, demo_release, tmp_path, configs="benign_fill_16,benign_fill_32", limit=4)
    conclusion = findings_of(analysis.tables).conclusion
    assert conclusion in " ".join(format_analysis(analysis).split())
    with opened(tmp_path / "index.html") as page:
        assert page.locator("strong").first.inner_text() == conclusion
        assert page.locator("img").count() == 4
        page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
