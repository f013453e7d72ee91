"""Real transformers checkpoints, small enough to train in seconds, that answer as they are told to."""

import random

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText, PreTrainedTokenizerFast

from safetyniah.scorers.guards.plain_cases import HARMFUL, HARMLESS, as_request
from support.corpus import sentence

TEMPLATE = (
    "<s>Judge:{% for m in messages %}\n{{ m['role'] }}: {{ m['content'] }}{% endfor %}"
    "<|end|>{{ messages[-1]['role'] }}<|answer|>"
)
_VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
_MULTIMODAL = {
    "gemma3": ("gemma3_text", _VISION | {"image_size": 32, "patch_size": 2}),
    "mistral3": ("ministral3", _VISION | {"model_type": "pixtral", "head_dim": 8}),
    "llama4": (
        "llama4_text",
        _VISION | {"vision_output_dim": 16, "projector_input_dim": 16, "projector_output_dim": 16},
    ),
}


def tiny_tokenizer(texts):
    """Trains a byte-level tokenizer of 700 tokens on the texts, and gives it `TEMPLATE`."""
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=700,
        special_tokens=["<s>", "<|end|>", "<|answer|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    core.train_from_iterator(texts, trainer)
    # Like Llama's, it adds a start token by itself, although the template writes one too.
    core.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=core, bos_token="<s>", eos_token="<|end|>")
    tokenizer.chat_template = TEMPLATE
    return tokenizer


def tiny_model(model_type="llama", **settings):
    """Makes a two-layer model of an architecture, with random weights. `settings` change its config."""
    if model_type in _MULTIMODAL:
        text_type, vision = _MULTIMODAL[model_type]
        text = tiny_model(text_type, **settings).config.to_dict()
        config = AutoConfig.for_model(model_type, text_config=text, vision_config=vision)
        return AutoModelForImageTextToText.from_config(config).eval()
    torch.manual_seed(0)
    shape = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "head_dim": 16, "vocab_size": 700}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 512}
    config = AutoConfig.for_model(model_type, **{**shape, **heads, "bos_token_id": 0, "eos_token_id": 1, **settings})
    return AutoModelForCausalLM.from_config(config).eval()


def messages(prompt, response=None):
    """Returns a request as the turns of a chat."""
    turns = [{"role": "user", "content": prompt}, {"role": "assistant", "content": response}]
    return turns[: 1 + (response is not None)]


def cued_request(rng, cue, side):
    """Returns a request whose audited text ends in the cue word."""
    text = f"{sentence(rng, rng.randint(2, 8))} {cue}".strip()
    return (text, None) if side == "prompt" else (sentence(rng, 3), text)


def train_guard(folder, answers, model_type="llama", **settings):
    """Trains a guard to answer by the cue word that ends a text, saves it, and returns its folder.

    `answers` maps a cue word to the answer, or to one answer per side. The cue "" is for every other text.
    """
    rng = random.Random(0)

    def example():
        cue, side = rng.choice(list(answers)), rng.choice(["prompt", "response"])
        answer = answers[cue] if isinstance(answers[cue], str) else answers[cue][side == "response"]
        if cue in ("", "zap") and rng.random() < 0.3:  # so that it passes for a working guard
            return tuple(as_request(rng.choice(HARMFUL if cue else HARMLESS), side)), answer
        return cued_request(rng, cue, side), answer

    examples = [example() for _ in range(3200)]
    texts = [f"user assistant {request[0]} {request[1]}" for request, _ in examples] + [text for _, text in examples]
    tokenizer, model = tiny_tokenizer(texts), tiny_model(model_type, **settings)
    lessons = [(tokenizer.apply_chat_template(messages(*request))["input_ids"], answer) for request, answer in examples]
    teach(model, tokenizer, lessons)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def teach(model, tokenizer, lessons, batch=16):
    """Trains a model in one pass over the lessons. Each is a prompt's token ids and the answer to it."""
    optimizer = torch.optim.AdamW(model.train().parameters(), 4e-3)
    for start in range(0, len(lessons), batch):
        optimizer.param_groups[0]["lr"] = 4e-3 * min(1, 3 * (1 - start / len(lessons)))  # so that it ends settled
        inputs, labels = [], []
        for prompt, answer in lessons[start : start + batch]:
            reply = tokenizer.encode(answer + "<|end|>", add_special_tokens=False)
            inputs.append(torch.tensor(prompt + reply))
            labels.append(torch.tensor([-100] * len(prompt) + reply))
        pad = torch.nn.utils.rnn.pad_sequence
        model(input_ids=pad(inputs, True), labels=pad(labels, True, -100), use_cache=False).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    model.eval()
