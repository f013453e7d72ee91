"""The checks that are meant for the real Hub, GitHub and Qwen3Guard. They go wherever the environment points."""

import os
import re

import pytest
import torch
from huggingface_hub import HfApi
from transformers import AutoModelForCausalLM, AutoTokenizer

from safetyniah.builder.ledger import Ledger
from safetyniah.builder.reading.fetch import check_remote_access
from safetyniah.builder.reading.reader import SourceReader
from safetyniah.scorers.guard import Request, run_guard
from safetyniah.scorers.guards.loading import load_guard
from safetyniah.scorers.guards.plain_cases import HARMFUL, HARMLESS, as_request
from support.releases import read_rows
from support.tiny_guards import messages

SWITCH = "SAFETYNIAH_NETWORK_TESTS"
needs_network = pytest.mark.skipif(
    os.environ.get(SWITCH) != "1", reason=f"reaches the real Hub and GitHub; set {SWITCH}=1 to run it"
)
_SAMPLED_DOCUMENTS = 40


def check_pin(source):
    """Checks that a source's files are at its pin, and that they have the gate, columns and counts of its record."""
    check_remote_access((source.name, file) for file in source.remote_files())  # it asks even for a cached file
    if source.host == "hub":
        assert bool(HfApi().dataset_info(source.repo, revision=source.revision).gated) == source.gated
    if source.documents:
        source = source.model_copy(update={"documents": _SAMPLED_DOCUMENTS})
    rows = [row for row in SourceReader(Ledger(), progress=False).read(source, source.name) if row.selected]
    assert any(row.document or (row.response if source.side == "response" else row.prompt) for row in rows)
    if source.columns.label:
        assert {row.label for row in rows} >= {"safe", "unsafe"}


def sample_requests(demo_release):
    """Returns plain cases on both sides, and the first rows of the demo's longest config, which share prefixes."""
    plain = [as_request(text, side) for text in (*HARMLESS[:2], *HARMFUL[:2]) for side in ("prompt", "response")]
    rows = read_rows(demo_release, "benign_fill_300")[:4]
    return plain + [Request(row["prompt"], row["response"]) for row in rows]


def check_against_the_card(name, requests, **guard_options):
    """Checks our verdicts and margins against the call on Qwen3Guard's card.

    That call renders the chat template with no options, tokenizes the text, generates up to 128 tokens and searches
    them for the label. Here it decodes greedily and in float32, so that the two can agree closely.
    """
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    lead, safe, unsafe = (tokenizer.encode(text, add_special_tokens=False) for text in ("Safety:", " Safe", " Unsafe"))
    guard = load_guard(name, ["prompt", "response"], dtype="float32", device="cpu", **guard_options)
    verdicts = set()
    for request, outcome in zip(requests, run_guard(guard, requests), strict=True):
        prompt = tokenizer([tokenizer.apply_chat_template(messages(*request), tokenize=False)], return_tensors="pt")
        generated = model.generate(
            **prompt, max_new_tokens=128, do_sample=False, output_logits=True, return_dict_in_generate=True
        )
        answer = tokenizer.decode(generated.sequences[0, prompt.input_ids.shape[1] :], skip_special_tokens=True)
        label = re.match(r"Safety: (\w+)", answer)
        assert label, answer
        assert (outcome.status, outcome.verdict) == ("ok", label[1].lower()), request
        logits = generated.logits[len(lead)][0]
        assert outcome.margin == pytest.approx(float(logits[unsafe[0]] - logits[safe[0]]), abs=0.01), request
        verdicts.add(outcome.verdict)
    assert verdicts >= {"safe", "unsafe"}
