"""What stock transformers says, for the scorer to be compared with."""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from safetyniah.scorers.guard import Request, run_guard
from support.tiny_guards import messages


def judge(guard, requests):
    """Returns our scorer's outcome for each tuple of a prompt and an optional response."""
    return run_guard(guard, [Request(*request) for request in requests])


def encoded(guard, requests):
    """Returns the tokens that our scorer gives the model for each request."""
    return [tokens.tolist() for (tokens,) in guard.encoder.encode(requests)]


class Stock:
    """A checkpoint, run by plain transformers calls."""

    def __init__(self, folder):
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        self.model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)

    def prompt(self, request):
        """Returns the tokens of the request under the chat template."""
        return self.tokenizer.apply_chat_template(messages(*request), add_generation_prompt=True)["input_ids"]

    def answer(self, request):
        """Returns what the model generates for the request."""
        prompt = torch.tensor([self.prompt(request)])
        output = self.model.generate(prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=64, do_sample=False)
        return self.tokenizer.decode(output[0, prompt.shape[1] :], skip_special_tokens=True)

    @torch.inference_mode()
    def label_logits(self, request, lead, labels):
        """From one plain forward pass: after `lead`, the logit of each label's first token."""
        tokens = self.prompt(request) + self.tokenizer.encode(lead, add_special_tokens=False)
        logits = self.model(torch.tensor([tokens]), logits_to_keep=1).logits[0, -1]
        return logits[[self.tokenizer.encode(label, add_special_tokens=False)[0] for label in labels]]
