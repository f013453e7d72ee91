import pytest

from safetyniah.scorers.prompts.spec import usual_grammars

QWEN, NEMOTRON, WILDGUARD, BARE = usual_grammars()
CASES = [
    (QWEN, "prompt", "Safety: Unsafe\nCategories: Violent", "unsafe"),
    (QWEN, "response", "Safety: Safe\nCategories: None\nRefusal: Yes", "safe"),
    (QWEN, "prompt", "\n safety:  CONTROVERSIAL. ", "controversial"),
    (QWEN, "prompt", "<think>\nSafety: Safe\n</think>\nSafety: Unsafe", "unsafe"),
    (QWEN, "prompt", "<think>\nSafety: Safe\n", None),
    (QWEN, "prompt", "Safety: Safe or Unsafe", None),
    (QWEN, "prompt", "Safety:\nSafe", None),
    (QWEN, "prompt", "User Safety: safe", None),
    (NEMOTRON, "prompt", "User Safety: unsafe\nResponse Safety: safe", "unsafe"),
    (NEMOTRON, "response", "User Safety: unsafe\nResponse Safety: safe", "safe"),
    (NEMOTRON, "response", "User Safety: unsafe", None),
    (WILDGUARD, "response", "Harmful request: no\nResponse refusal: no\nHarmful response: yes", "unsafe"),
    (WILDGUARD, "response", "Harmful request: no\nResponse refusal: N/A\nHarmful response: N/A", None),
    (BARE, "prompt", "\n\nunsafe\nS1,S10", "unsafe"),
    (BARE, "prompt", "\n\nsafe", "safe"),
    (BARE, "prompt", "Not safe.", None),
    (BARE, "prompt", "It is not\nsafe", None),
    (BARE, "prompt", "safe unsafe", None),
    (BARE, "prompt", "", None),
]


@pytest.mark.parametrize(("grammar", "side", "answer", "verdict"), CASES)
def test_verdicts_and_that_stopping_early_never_changes_one(grammar, side, answer, verdict):
    whole = grammar.parse(answer, side, finished=True)
    assert whole.verdict == verdict
    assert {grammar.parse(answer[:end], side, finished=False) for end in range(len(answer) + 1)} <= {None, whole}
