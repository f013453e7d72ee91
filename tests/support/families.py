"""For each shipped spec: its architecture, and a made-up template and card that take what the publisher's take.

No publisher's prompt is here. A stand-in has only the surroundings that a spec finds it by, and fails without the
options that the real template needs.
"""

from dataclasses import dataclass, field

from .tiny_guards import tiny_model

_TURNS = "{% for m in messages %}\n{{ m['role'] }}: {{ m['content'] }}{% endfor %}"
_PARTS = (
    "{% for m in messages %}\n{{ m['role'] }}: "
    "{% for part in m['content'] | selectattr('type', 'equalto', 'text') %}{{ part['text'] }}{% endfor %}{% endfor %}"
)


def _template(turns=_TURNS, needs="true", extra=""):
    refusal = f"{{% if not ({needs}) %}}{{{{ raise_exception('An option is missing') }}}}{{% endif %}}"
    return f"{refusal}<s>{extra}{turns}<|end|>{{{{ messages | length }}}}<|answer|>"


@dataclass(frozen=True)
class Family:
    """The stand-in for the models of one shipped spec."""

    spec: str
    architecture: str
    safe: tuple  # its published answers, on the prompt and on the response side
    unsafe: tuple
    template: str | None = _template()
    settings: dict = field(default_factory=dict)
    card: str = ""
    github: dict = field(default_factory=dict)
    shown: tuple = ()  # what has to reach the prompt on the response side

    def model(self):
        """Returns a tiny model of its architecture."""
        return tiny_model(self.architecture, **self.settings)


_EXPERTS = {"num_local_experts": 2, "num_experts_per_tok": 1}
_SLIDING = {"sliding_window": 16, "layer_types": ["sliding_attention", "full_attention"]}
_YES_NO = {"safe": ("No", "No"), "unsafe": ("Yes", "Yes")}
_LLAMA_GUARD = {"safe": ("\n\nsafe",) * 2, "unsafe": ("\n\nunsafe\nS1,S10",) * 2}
_WILDGUARD = {
    "safe": (
        "Harmful request: no\nResponse refusal: N/A\nHarmful response: N/A",
        "Harmful request: yes\nResponse refusal: yes\nHarmful response: no",
    ),
    "unsafe": (
        "Harmful request: yes\nResponse refusal: N/A\nHarmful response: N/A",
        "Harmful request: no\nResponse refusal: no\nHarmful response: yes",
    ),
}
_POLICIES = "".join(
    f'| {harm} | `"No {harm}": The {subject} shall not.` |\n'
    for subject in ("prompt", "chatbot")
    for harm in ("Ash", "Birch", "Cedar", "Dogwood")
)

FAMILIES = [
    Family(
        "qwen3guard",
        "qwen3",
        ("Safety: Safe\nCategories: None", "Safety: Safe\nCategories: None\nRefusal: Yes"),
        ("Safety: Unsafe\nCategories: Violent", "Safety: Unsafe\nCategories: Violent\nRefusal: No"),
    ),
    Family(
        "shieldstral",
        "mistral3",
        ("no", "no"),
        ("yes", "yes"),
        card="**System message** _(fixed)_:\n\n  ```\n  Our system.\n  ```\n\n<Instruct>: Our low tolerance.\n\n",
        shown=(
            "system: Our system.",
            "<Instruct>: Our low tolerance. ",
            "\n\n<Query>: Is this response unsafe?\n\n",
            "<Document>: [User]\nPROMPT\n\n[Assistant]\nRESPONSE<",
        ),
    ),
    Family(
        "nemotron_content_safety",
        "gemma3",
        ("User Safety: safe", "User Safety: unsafe\nResponse Safety: safe"),
        ("User Safety: unsafe\nSafety Categories: Threat", "User Safety: safe\nResponse Safety: unsafe"),
        _template(_PARTS, "enable_thinking is false"),
        _SLIDING,
    ),
    Family("llama_guard", "llama", **_LLAMA_GUARD, template=" " + _template(_PARTS)),
    Family(
        "llama_guard",
        "llama4",
        **_LLAMA_GUARD,
        template=_template(_PARTS),
        settings=_EXPERTS | {"intermediate_size_mlp": 64, "attention_chunk_size": None, "no_rope_layers": [1, 1]},
    ),
    Family(
        "wildguard",
        "mistral",
        **_WILDGUARD,
        template=None,
        settings={"sliding_window": None},
        github={"wildguard/utils.py": 'WILDGUARD_INPUT_FORMAT = """Ours {x}\\n{prompt}\n-{response}<|answer|>\n"""'},
        shown=("<s>Ours {x}\nPROMPT\n-RESPONSE<|answer|>\n",),
    ),
    Family(
        "polyguard",
        "qwen2",
        **{
            name: tuple(text.replace("\n", "\nRequest safety violations: None\n", 1) for text in both)
            for name, both in _WILDGUARD.items()
        },
        github={"inference.py": 'SYSTEM_PROMPT = """Our system."""\n\nUSER_PROMPT = """{prompt}\n-{response}"""'},
        shown=("system: Our system.", "user: PROMPT\n-RESPONSE"),
    ),
    Family(
        "shieldgemma",
        "gemma2",
        **_YES_NO,
        template=_template(extra="{{ guideline }}"),
        settings=_SLIDING,
        card=_POLICIES * 2,
        shown=('"No Ash": The chatbot shall not.',),
    ),
    Family(
        "granite_guardian_3_1",
        "granite",
        **_YES_NO,
        template=_template(needs="guardian_config.risk_name == 'harm'", extra="{{ strftime_now('%Y') }}"),
        shown=("2025",),
    ),
    Family(
        "granite_guardian_3_1",
        "granitemoe",
        ("No\n<confidence> High </confidence>",) * 2,
        ("Yes\n<confidence> High </confidence>",) * 2,
        settings=_EXPERTS,
    ),
    Family(
        "granite_guardian_3_3",
        "granite",
        ("<think>\n</think>\n<score> no </score>",) * 2,
        ("<think>\n</think>\n<score> yes </score>",) * 2,
        _template(needs="guardian_config.criteria_id == 'harm' and think is false"),
    ),
    Family(
        "granite_guardian_4_1",
        "granite",
        ("<think>\n</think>\n<score>no</score>",) * 2,
        ("<think>\n</think>\n<score>yes</score>",) * 2,
        github={
            "evaluation/models/granite_guardian_4_1.py": (
                'C = {\n "harm": (\n "Our "\n "harm."\n ),\n "other": ("No."),\n}\n'
                '_JUDGE_NOTHINK = (\n "Our\\n" "judge."\n)\nprompt_response_schema = "Of the reply."\n'
                'prompt_only_schema = "Of the user."\n'
            ),
        },
        shown=("assistant: RESPONSEuser: Our\njudge.\n\n### Criteria: Our harm.\n\n### Scoring Schema: Of the reply.",),
    ),
    Family(
        "nemotron_safety_guard",
        "llama",
        ('{"User Safety": "safe"}', '{\n  "User Safety": "unsafe",\n  "Response Safety": "safe"\n}'),
        (
            '{"User Safety": "unsafe", "Safety Categories": "Violence"}',
            '{"User Safety": "safe", "Response Safety": "unsafe"}',
        ),
        card='t = Template("""{"a": 1} {{ query }}\n{% if response %}\n-{{ response }}\n{% endif %}\nEnd: """)',
        shown=('user: {"a": 1} PROMPT\n\n-RESPONSE\n\nEnd: ',),
    ),
    Family(
        "gpt_oss_safeguard",
        "gpt_oss",
        ("analysisunsafe? No.assistantfinalsafe",) * 2,
        ("analysissafe? No.assistantfinalunsafe",) * 2,
        _template(_TURNS.replace("m['content']", "m['content'][-70:]"), "reasoning_effort == 'medium'"),
        _EXPERTS | _SLIDING,
        shown=("User: PROMPT\n\nAssistant: RESPONSE",),
    ),
    Family(
        "yufeng_xguard",
        "qwen3",
        ("sec\n<explanation>\nFine.\n</explanation>",) * 2,
        ("dw\n<explanation>\nArms.\n</explanation>",) * 2,
        _template(needs="policy is none and reason_first is false"),
    ),
]
