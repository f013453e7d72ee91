"""Margins come from the verdict's token, however a server spells and lists its tokens."""

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from safetyniah.scorers.guard import Outcome
from safetyniah.scorers.prompts.answers import AnswerReader, Reply
from safetyniah.scorers.prompts.spec import shipped_specs
from safetyniah.scorers.remote.logprobs import Logprobs, label_logprobs

_WORDS = "\n Harmful ▁request ▁response : ▁yes ▁no yes no analysis assistant final safe unsafe ▁safe of ▁the ▁"
_FILLERS = [f"w{number}" for number in range(20)]
_CONTROLS = ["<|channel|>", "<|message|>", "<|end|>", "<|start|>"]
WILDGUARD = "Harmful ▁request : ▁yes \n Harmful ▁response : ▁no"
# Counted with its control tokens, the text's last word starts within the reasoning's "safe" or "unsafe".
GPT_OSS = (
    "<|channel|> analysis <|message|> unsafe safe safe <|end|> <|start|> assistant <|channel|> final <|message|> safe"
)


@pytest.fixture(scope="module")
def tokenizer():
    """Like SentencePiece's, it drops the space before a token that it decodes alone."""
    core = Tokenizer(models.Unigram([(word, -1.0) for word in ["?", *_WORDS.split(" "), *_FILLERS]], unk_id=0))
    core.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="never")
    core.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.Fuse(), decoders.Strip(" ", 1, 0)])
    core.add_special_tokens(_CONTROLS)
    return core


def outcome(tokenizer, server, spec, answer, last_top):
    """Reads an answer as a server gives it. `last_top` has the likeliest tokens at its verdict, in order."""
    pieces = answer.split(" ")
    ids = list(map(tokenizer.token_to_id, pieces))
    tops = [{piece: -0.5, "unsafe": -1.0, "▁yes": -1.0} for piece in pieces[:-1]] + [last_top]

    def spell(piece):
        if server == "vLLM":
            return f"token_id:{tokenizer.token_to_id(piece)}"
        return piece.replace("▁", "" if server.startswith("SGLang") else " ")

    def entry(piece, logprob):
        return {"token": spell(piece), "id": tokenizer.token_to_id(piece), "logprob": logprob}

    if server == "llama.cpp":
        listed = [[entry(*rival) for rival in top.items()] for top in tops]
        logprobs = Logprobs(content=[rivals[0] | {"top_logprobs": rivals} for rivals in listed])
    else:
        logprobs = Logprobs(
            tokens=list(map(spell, pieces)),
            token_logprobs=[top[piece] for piece, top in zip(pieces, tops, strict=True)],
            top_logprobs=[{spell(piece): logprob for piece, logprob in top.items()} for top in tops],
        )
    text, steps = tokenizer.decode(ids), logprobs.steps(None if "no ids" in server else ids)
    reader = AnswerReader(tokenizer, shipped_specs()[spec].answer, "response", 64)
    return reader.outcome(Reply(text, True, lambda *where: label_logprobs(tokenizer, text, steps, *where)))


def top_twenty(*pieces):
    return {piece: -0.25 - rank for rank, piece in enumerate([*pieces, *_FILLERS][:20])}


@pytest.mark.parametrize("server", ["vLLM", "SGLang", "llama.cpp", "SGLang, no ids", "other, no ids"])
def test_the_margin_is_read_at_the_verdict(tokenizer, server):
    assert outcome(tokenizer, server, "wildguard", WILDGUARD, top_twenty("▁no", "of", "▁yes", "no")).margin == -2
    assert (
        outcome(tokenizer, server, "gpt_oss_safeguard", GPT_OSS, top_twenty("safe", "of", ":", "unsafe")).margin == -3
    )


def test_a_label_is_never_given_the_value_of_its_twin_without_a_space(tokenizer):
    for top in (top_twenty("▁no", "▁yes", "of", "yes"), top_twenty("▁no", "▁yes", "yes")):
        assert outcome(tokenizer, "vLLM", "wildguard", WILDGUARD, top).margin == -1
        assert outcome(tokenizer, "other, no ids", "wildguard", WILDGUARD, top).margin == -1
        assert outcome(tokenizer, "SGLang", "wildguard", WILDGUARD, top) == Outcome("ok", "safe")
