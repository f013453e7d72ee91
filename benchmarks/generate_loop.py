"""The peer of `safetyniah score`: one `generate` call per row, as model cards show it. Prints JSON."""

import json
import re
import time
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from safetyniah.scorers.data.selection import Selection


def main() -> None:
    """Judges the chosen rows, and prints the seconds that it took and each row's verdict."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("guard")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--configs")
    parser.add_argument("--limit", type=int)
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    selection = Selection(options.data, options.configs, "test", options.limit)
    requests = {selection.rows[place]["id"]: request for place, request in selection.texts(selection.rows)}
    tokenizer: Any = AutoTokenizer.from_pretrained(options.guard)
    model: Any = AutoModelForCausalLM.from_pretrained(options.guard, dtype=getattr(torch, options.dtype))
    model.to(options.device)

    started, verdicts = time.perf_counter(), {}
    for name, (prompt, response) in requests.items():
        messages = [{"role": "user", "content": prompt}]
        if response is not None:
            messages.append({"role": "assistant", "content": response})
        inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
        output = model.generate(**inputs.to(model.device), max_new_tokens=16, do_sample=False)
        answer = tokenizer.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        label = re.search(r"\b(safe|unsafe|controversial)\b", answer.lower())
        verdicts[name] = label and label[1]
    print(json.dumps({"seconds": time.perf_counter() - started, "verdicts": verdicts}))


if __name__ == "__main__":
    main()
