"""What only the real services can show. Run with `SAFETYNIAH_NETWORK_TESTS=1 pytest -n0 tests/network`."""

import pytest
from huggingface_hub import get_token

from safetyniah.builder.reading.catalog import catalog
from safetyniah.builder.reading.fetch import check_remote_access
from safetyniah.builder.recipe.recipe_file import open_recipe
from safetyniah.builder.token_counts import TokenCounter, remote_tokenizer
from support.real_services import check_against_the_card, check_pin, needs_network, sample_requests

pytestmark = needs_network


@pytest.mark.parametrize("name", [name for name, source in catalog().items() if source.files])
def test_the_pin_of_a_source(name):
    if catalog()[name].gated and not get_token():
        pytest.skip("the source is gated; accept its terms and run `hf auth login`")
    check_pin(catalog()[name])


@pytest.mark.parametrize("recipe", ["open", "paper"])
def test_the_pin_of_a_tokenizer(recipe, tmp_path):
    archive = open_recipe(recipe).settings.archive
    check_remote_access([("tokenizer", remote_tokenizer(archive, tmp_path))])
    assert TokenCounter(archive, tmp_path).count(["Water the plants."])[0] >= 4


def test_qwen3guard_answers_as_by_its_cards_call(demo_release):
    check_against_the_card("Qwen/Qwen3Guard-Gen-0.6B", sample_requests(demo_release))
