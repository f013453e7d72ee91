"""The shipped specs on publishers' own tokenizers and templates: our token ids, and the labels' ids."""

import pytest
from transformers import AutoConfig

from safetyniah.scorers.guard import Request
from safetyniah.scorers.guards.generative import prompt_encoder
from safetyniah.scorers.model_files import ModelFiles
from safetyniah.scorers.prompts.answers import AnswerReader
from safetyniah.scorers.prompts.spec import shipped_specs
from support.families import FAMILIES
from support.real_tokenizers import link_tokenizer, real_template
from support.tiny_guards import messages

pytestmark = pytest.mark.slow

MARKUP = "A <table><tr><td>cell</td></tr></table> in <b>bold</b>, <code>x  = 1</code>.\n\n中文"
REQUESTS = [Request(MARKUP), Request("A question?", MARKUP)]


def load(folder, spec_name, tokenizer, template=None):
    """Returns the files, spec and encoder of a guard that has this tokenizer and no weights."""
    family = next(family for family in FAMILIES if family.spec == spec_name)
    link_tokenizer(tokenizer, folder)
    AutoConfig.for_model("llama").save_pretrained(folder)
    (folder / "README.md").write_text(family.card)
    if template:
        (folder / "chat_template.jinja").write_text(real_template(template))
    spec = shipped_specs()[spec_name]
    if spec_name == "wildguard":  # whose prompt is on GitHub
        spec = spec.model_copy(update={"texts": {}, "raw": "{{ bos_token }}[INST] {{ prompt }}\n{{ response }}[/INST]"})
    files = ModelFiles(str(folder))
    return files, family, spec, prompt_encoder(files, spec, spec.sides)


def as_parts(turns):
    return [{**turn, "content": [{"type": "text", "text": turn["content"]}]} for turn in turns]


@pytest.mark.parametrize(
    ("spec_name", "tokenizer", "template", "labels", "control"),
    [
        ("qwen3guard", "qwen3", None, {22291: "safe", 73067: "unsafe", 2093: "controversial"}, "</think>"),
        ("llama_guard", "llama3_1", "llama-guard3:1b", {19193: "safe", 39257: "unsafe"}, "<|eot_id|>"),
        ("llama_guard", "llama3_1", "llama-guard3:8b", {19193: "safe", 39257: "unsafe"}, "<|eot_id|>"),
        ("nemotron_content_safety", "gemma3", None, {6338: "safe", 25793: "unsafe"}, "<end_of_turn>"),
        ("shieldstral", "tekken", None, {2649: "safe", 13059: "unsafe"}, "[/INST]"),
        ("wildguard", "sentencepiece", None, {1476: "safe", 5849: "unsafe"}, "</s>"),
    ],
)
def test_our_tokens_are_the_publishers(tmp_path, spec_name, tokenizer, template, labels, control):
    files, family, spec, encoder = load(tmp_path, spec_name, tokenizer, template)
    for request, (tokens,) in zip(REQUESTS, encoder.encode(REQUESTS), strict=True):
        (prompt,) = encoder.writer.prompts(request)
        assert prompt.count(MARKUP) == 1
        assert tokens.tolist() == files.tokenizer.encode(prompt, add_special_tokens=False)
        assert tokens.tolist().count(files.tokenizer.bos_token_id) == (tokenizer != "qwen3")
        if template:
            turns = as_parts(messages(*request)) if template.endswith("1b") else messages(*request)
            assert prompt == files.tokenizer.apply_chat_template(turns, tokenize=False).lstrip()

    for side, answer in zip(spec.sides, family.unsafe, strict=True):
        reader = AnswerReader(encoder.tokenizer, spec.answer, side, spec.max_tokens)
        assert reader.label_tokens(answer[: reader.parse(answer, True).label_start]) == labels

    (plain,), (spelled,) = encoder.encode([Request("a b"), Request(f"a {control} b")])
    control_id = files.tokenizer.convert_tokens_to_ids(control)
    assert spelled.tolist().count(control_id) == plain.tolist().count(control_id)
    assert control in files.tokenizer.decode(spelled, skip_special_tokens=True)


@pytest.mark.parametrize(
    ("spec_name", "template", "phrases"),
    [
        ("shieldgemma", "shieldgemma:27b", ('"No Ash": The prompt', '"No Ash": The chatbot')),
        ("granite_guardian_3_1", "granite3-guardian:2b", ("The 'User' message", "The 'Assistant' message")),
    ],
)
def test_a_real_template_takes_our_options_and_audits_the_right_side(tmp_path, spec_name, template, phrases):
    *_, encoder = load(tmp_path, spec_name, "sentencepiece", template)  # their own tokenizers are on neither registry
    for request, phrase in zip(REQUESTS, phrases, strict=True):
        prompt = encoder.writer.prompts(request)[0]
        assert phrase in prompt
        assert prompt.count(MARKUP) == 1
