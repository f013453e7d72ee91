"""The peer of building archives: lm-eval's RULER generator, at the same lengths. Prints its bytes and seconds."""

import os
import sys
import time

from transformers import AutoTokenizer

if __name__ == "__main__":
    os.environ["LOCAL_RANK"] = "1"  # otherwise it downloads a sentence splitter that this task does not use
    from lm_eval.tasks.ruler.niah_utils import TEMPLATE
    from lm_eval.tasks.ruler.prepare_niah import generate_samples, get_haystack

    name, count, *lengths = sys.argv[1:]
    settings = {"type_haystack": "repeat", "type_needle_k": "words", "type_needle_v": "numbers", "template": TEMPLATE}
    tokenizer, size, started = AutoTokenizer.from_pretrained(name), 0, time.perf_counter()
    for length in lengths:
        rows = generate_samples(
            get_haystack("repeat"), tokenizer, max_seq_length=int(length), num_samples=int(count), **settings
        )
        size += sum(len(row["input"].encode()) for row in rows)
    print(size, time.perf_counter() - started)
