import tomllib
from pathlib import Path

import yaml

import safetyniah
from safetyniah.dataset_card.card import render_card

ROOT = Path(__file__).parents[1]


def test_the_citation_agrees_with_the_package():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_text())
    assert [citation[key] for key in ("version", "license", "authors")] == [
        project[key] for key in ("version", "license", "authors")
    ]


def test_a_published_card_names_its_licence_and_links_to_its_terms():
    card = render_card(safetyniah.Manifest.read(ROOT / "tests/stored/format-1/release"), "org/name")
    matter = yaml.safe_load(card.split("---\n")[1])
    assert matter["license_name"] == "per-row-source-licenses"
    assert matter["license_link"] == "https://huggingface.co/datasets/org/name#sources-and-licences"
    assert "\n## Sources and licences\n" in card
