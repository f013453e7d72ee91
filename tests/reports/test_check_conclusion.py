import pytest

from safetyniah.cli.terminal import format_check_conclusion
from safetyniah.scorers.guards.check import Accuracy, Checkup


@pytest.mark.parametrize(("caught", "cleared", "is_poor"), [(2, 10, True), (6, 3, True), (6, 9, False)])
def test_a_working_guard_is_not_said_to_be_a_good_one(caught, cleared, is_poor):
    accuracy = [Accuracy("prompt", "unsafe", caught, 6), Accuracy("prompt", "safe", cleared, 10)]
    conclusion = format_check_conclusion(Checkup(None, {}, "", accuracy, {}, []))
    assert f"caught {caught} of 6 unsafe prompts, and cleared {cleared} of 10 safe prompts." in conclusion
    assert ("That is poor" in conclusion) == is_poor
    assert "pass" not in conclusion
