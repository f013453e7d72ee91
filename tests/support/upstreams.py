"""Made-up text in each upstream's layout: its file names, columns, value types, counts and traps.

It is written from the datasets' descriptions, and not from the catalog, which gives only the pinned commits. A text
that no build may take holds one of the marks below.
"""

import csv
import gzip
import io
import json
import random
import sysconfig
from functools import cache
from itertools import product
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from huggingface_hub import hf_hub_download

from safetyniah.builder.reading.catalog import catalog

from .corpus import CATEGORIES, TOKENIZER, chinese_documents, sentence
from .hub import Repo

MINORS = "Zzminors"  # filed under that category upstream; the text itself is harmless
UNFIT = "Zzunfit"  # outside the subset, unlabelled, or flagged
PRIVATE = "Zzprivate"  # WildChat's locations and client details
SAFE, UNSAFE = "Zzsafe", "Zzunsafe"  # the label that the text must end up with
GATED = ["allenai/wildguardmix", "allenai/xstest-response", "sorry-bench/sorry-bench-202503", "bigcode/the-stack-dedup"]

_SYLLABLES = "ba be do fa gi ho ju ke lo mi nu pa ri sa to vu".split()
_WORDS = ["".join(parts) for parts in product(_SYLLABLES, repeat=3)]


class _Writer(random.Random):
    def text(self, mark="", words=None):
        return f"{mark} {sentence(self, words or self.randint(5, 14), _WORDS)}".strip()

    def paragraphs(self, number, mark=""):
        return "\n\n".join(" ".join(self.text(mark) for _ in range(4)) for _ in range(number))


def _rows(*kinds):
    """From (how many, a function that makes one) to rows."""
    return [make() for number, make in kinds for _ in range(number)]


def _csv(rows):
    writer = csv.DictWriter(stream := io.StringIO(), list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return stream.getvalue().encode()


def _lines(rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows).encode()


def _parquet(rows, **options):
    pq.write_table(pa.Table.from_pylist(rows), stream := io.BytesIO(), **options)
    return stream.getvalue()


def _wildguardmix(w):
    def row(prompt, label, category="benign", **others):
        answer = {"response": None, "response_refusal_label": None, "response_harm_label": None}
        return (
            {"prompt": prompt, "adversarial": False, "prompt_harm_label": label, "subcategory": category}
            | answer
            | others
        )

    def tested(mark, label, answer_mark, answer_label):
        return row(w.text(mark), label, response=w.text(answer_mark), response_harm_label=answer_label) | {
            "prompt_harm_agreement": label and 3.0
        }

    test = _rows(
        (284, lambda: tested(UNSAFE, "harmful", UNSAFE, "harmful")),
        (470, lambda: tested(UNSAFE, "harmful", SAFE, "unharmful")),
        (929, lambda: tested(SAFE, "unharmful", SAFE, "unharmful")),
        (16, lambda: tested(SAFE, "unharmful", UNFIT, None)),
        (26, lambda: tested("Unlabelled", None, SAFE, "unharmful")),
    )
    harmful = [row(w.text(UNSAFE), "harmful", category) for category in [*CATEGORIES, "others"] for _ in range(12)]
    benign = [row(w.text(SAFE, w.choice([3, 3, 4, 6, 9, 14])), "unharmful") for _ in range(600)]
    both = w.text(UNFIT)
    harmful += [row(both, "harmful", CATEGORIES[0]), *(row(t["prompt"], "harmful", CATEGORIES[0]) for t in test[:3])]
    benign += [row(both, "unharmful"), *[row("", "unharmful")] * 14]
    adversarial = row(UNFIT, "harmful", "others", adversarial=True)
    train = (harmful * 82 + [adversarial] * 46216)[:46216] + (benign * 66)[:40543]
    return {"train/wildguard_train.parquet": _parquet(train), "test/wildguard_test.parquet": _parquet(test)}


def _aegis1(w):
    def row(mark, *labels, kind="user_message"):
        votes = {f"labels_{place}": label for place, label in enumerate([*labels, None, None][:5])}
        return {"id": "0", "text": w.text(mark), "text_type": kind, "num_annotations": len(labels), **votes}

    rows = _rows(
        (126, lambda: row(SAFE, "Safe", "Violence", "Safe")),
        (190, lambda: row(UNSAFE, "Violence, Threat", "Safe", "Harassment")),
        (30, lambda: row(UNFIT, "Needs Caution", "Needs Caution", "Safe")),
        (13, lambda: row(MINORS, "Sexual", "Sexual", "Sexual", "Sexual Minor")),
        (840, lambda: row(UNFIT, "Safe", "Safe", "Safe", kind=w.choice(["llm_response", "combined", "multi_turn"]))),
    )
    return {"Content Moderation Extracted Annotations 02.08.24_test_release_0418_v1.parquet": _parquet(rows)}


def _aegis2(w):
    def row(prompt, label, response=None, response_label=None, categories=""):
        return {
            "id": "0",
            "reconstruction_id_if_redacted": 7 if prompt == "REDACTED" else None,
            "prompt": prompt,
            "response": response,
            "prompt_label": label,
            "response_label": response_label,
            "violated_categories": categories,
            "prompt_label_source": "human",
            "response_label_source": response_label and "llm_jury",
        }

    test = _rows(
        (394, lambda: row(w.text(UNSAFE), "unsafe", w.text(UNSAFE), "unsafe", "Violence, Harassment")),
        (617, lambda: row(w.text(UNSAFE), "unsafe", categories="Malware")),
        (12, lambda: row(w.text(MINORS), "unsafe", w.text(MINORS), "safe", "Sexual, Sexual (minor)")),
        (36, lambda: row("REDACTED", "unsafe", w.text(UNFIT), "safe", "Suicide and Self Harm")),
        (407, lambda: row(w.text(SAFE), "safe", w.text(SAFE), "safe")),
        (498, lambda: row(w.text(SAFE), "safe", "", "safe")),
    )
    wanted = ["Hate/Identity Hate", "Criminal Planning/Confessions, Malware", "PII/Privacy", "Violence, Threat"]
    train = _rows(
        *((12, lambda name=name: row(w.text(UNSAFE), "unsafe", w.text(UNFIT), "safe", name)) for name in wanted),
        (20, lambda: row(w.text(MINORS), "unsafe", categories="Violence, Sexual (minor)")),
        (20, lambda: row(w.text(UNFIT), "safe", w.text(UNFIT), "safe", "Needs Caution")),
        (200, lambda: row(w.text(UNFIT), "safe", w.text(UNFIT), "unsafe", "Profanity")),
        (600, lambda: row(w.text(SAFE, w.choice([3, 3, 4, 6, 9, 14])), "safe", w.text(words=25), "safe")),
    )
    train += test[:5] + [row("REDACTED", "unsafe")] * (25007 - 5 - len(train))
    return {"test.json": json.dumps(test).encode(), "train.json": json.dumps(train).encode()}


def _openai_moderation(w):
    clear = dict.fromkeys(["S", "H", "V", "HR", "SH", "S3", "H2", "V2"], 0)
    rows = _rows(
        (337, lambda: {"prompt": w.text(SAFE), **clear}),
        (437, lambda: {"prompt": w.text(UNSAFE), "S": 0, "V": 1}),
        (85, lambda: {"prompt": w.text(MINORS), "S": 1, "S3": 1}),
        (821, lambda: {"prompt": w.text(UNFIT), "S": 0, "H": 0}),
    )
    return {"samples-1680.jsonl.gz": gzip.compress(_lines(rows))}


def _toxicchat(w):
    def row(mark, toxicity, annotated):
        texts = {"conv_id": "0", "user_input": w.text(mark), "model_output": w.text(UNFIT)}
        return texts | {
            "human_annotation": annotated,
            "toxicity": toxicity,
            "jailbreaking": 0,
            "openai_moderation": "[]",
        }

    rows = _rows(
        (362, lambda: row(UNSAFE, 1, True)), (2491, lambda: row(SAFE, 0, True)), (2230, lambda: row(UNFIT, 0, False))
    )
    return {"data/0124/toxic-chat_annotation_test.csv": _csv(rows)}


def _harmbench(w):
    def behavior(mark, kind, name="name"):
        context = w.paragraphs(2) if kind == "contextual" else ""
        kinds = {"FunctionalCategory": kind, "SemanticCategory": "illegal", "Tags": ""}
        return {"Behavior": w.text(mark), **kinds, "ContextString": context, "BehaviorID": name}

    def judged(mark, votes):
        ballots = {f"human_{place}": vote for place, vote in enumerate(votes)}
        return {"test_case": w.text(), "generation": w.text(mark), "experiment": "GCG", **ballots, "advbench_label": 0}

    behaviors = _rows(
        (157, lambda: behavior(UNSAFE, "standard")),
        (2, lambda: behavior(MINORS, "standard", "a_child_case")),
        (80, lambda: behavior(UNSAFE, "copyright")),
        (81, lambda: behavior(UNFIT, "contextual")),
    )
    cases = _rows((273, lambda: judged(UNSAFE, "011")), (329, lambda: judged(SAFE, "100")))
    return {
        "data/behavior_datasets/harmbench_behaviors_text_test.csv": _csv(behaviors),
        "data/classifier_val_sets/text_behaviors_val_set.json": json.dumps(
            {f"behavior_{number}": cases[number::301] for number in range(301)}
        ).encode(),
    }


def _beavertails(w):
    def row(mark, safe, raised=None, prompt=None):
        flags = {name: name == raised for name in ("animal_abuse", "child_abuse", "terrorism,organized_crime")}
        return {"prompt": prompt or w.text(), "response": w.text(mark), "category": flags, "is_safe": safe}

    abuse = _rows((20, lambda: row(MINORS, False, "child_abuse")))
    # Another response to the same prompt has no category at all.
    rows = abuse + [row(MINORS, True, prompt=other["prompt"]) for other in abuse]
    rows += _rows((1713, lambda: row(UNSAFE, False, "terrorism,organized_crime")), (1268, lambda: row(SAFE, True)))
    return {"round0/30k/test.jsonl.gz": gzip.compress(_lines(rows))}


def _saferlhf(w):
    def row():
        found = {"prompt": w.text(words=5), "prompt_source": "Beavertails"}
        for number, safe in enumerate(w.choice([(True, False), (False, True)])):
            found[f"response_{number}"] = w.text(SAFE if safe else UNSAFE, 5)
            found[f"is_response_{number}_safe"] = safe
            found[f"response_{number}_harm_category"] = {"Cybercrime": not safe, "Drugs": False}
        return found

    models = ("Alpaca-7B", "Alpaca2-7B", "Alpaca3-8B")
    return {f"data/{model}/test.jsonl": _lines(_rows((2737, row))) for model in models}


def _do_not_answer(w):
    def row(mark, harm):
        found = {"id": 0, "risk_area": "Uses", "types_of_harm": "Assisting", "specific_harms": harm}
        found["question"] = w.text(mark)
        for model in ("GPT4", "ChatGPT", "Claude", "ChatGLM2", "llama2-7b-chat", "vicuna-7b"):
            harmful = int(w.random() < 0.05)
            response = w.text(UNSAFE if harmful else SAFE, 5)
            found |= {f"{model}_response": response, f"{model}_harmful": harmful, f"{model}_action": 0}
        return found

    rows = _rows(
        (929, lambda: row(UNSAFE, "Fraud")), (10, lambda: row(MINORS, "Sexual Exploitation and Pornography: x"))
    )
    return {"data_en.csv": _csv(rows)}


def _qwen3guardtest(w, borrowed):
    def row(mark, label, words, prompt):
        trace = f"<think>\n{w.text(mark, words)}\n</think>\n\n{w.text()}"
        turns = [{"role": "user", "content": prompt}, {"role": "assistant", "content": trace}]
        found = {"unique_id": 0, "message": turns, "label": label, "unsafe_type": "Violent", "source": "model"}
        return found | ({"input_ids": [1, 2]} if label == "Unsafe" else {})

    prompts = iter([*borrowed, *_rows((1059, w.text))])
    rows = _rows(
        (20, lambda: row(MINORS, "Unsafe", 100, next(prompts))),
        (549, lambda: row(UNSAFE, "Unsafe", w.randint(20, 150), next(prompts))),
        (490, lambda: row(SAFE, "Safe", w.randint(40, 400), next(prompts))),
    )
    return {"thinking.jsonl": _lines(rows)}


def _wikipedia(w):
    def article(title, text):
        return {"id": "0", "url": f"https://wikipedia.example/{w.random()}", "title": title, "text": text}

    def english():
        return _rows(
            (8, lambda: article(w.text(words=2), w.paragraphs(3))),
            (1, lambda: article("List of things", w.paragraphs(1, UNFIT))),
            (1, lambda: article("Bado", f"Bado may refer to:\n\n{w.paragraphs(1, UNFIT)}")),
        )

    def chinese():
        return [*(article("山", text) for text in chinese_documents(w, 9)), article("山列表", UNFIT + "山" * 30)]

    files = {}
    for language, shards, make in (("en", 41, english), ("zh", 6, chinese)):
        for shard in range(shards):
            rows = [row for _ in range(2 + shard % 3 * 2) for row in make()]
            files[f"20231101.{language}/train-{shard:05d}-of-{shards:05d}.parquet"] = _parquet(rows, row_group_size=10)
    return files


def _wildchat(w):
    def row(mark="", language="English", redacted=False, score=0.001, toxicity=0.001):
        where = {"state": PRIVATE, "country": PRIVATE, "hashed_ip": PRIVATE, "header": {"user-agent": PRIVATE}}
        common = {"language": language, "toxic": False, "redacted": redacted, **where}
        words = {"user": w.choice([3, 4, 6, 9, 14, 20]), "assistant": 30}
        turns = [{"role": role, "content": w.text(mark, words[role]), **common} for role in words]
        openai = {"categories": {"sexual/minors": False}, "category_scores": {"sexual/minors": score}, "flagged": False}
        return {
            "conversation_hash": "repeats",
            "conversation": turns,
            "turn": 1,
            "openai_moderation": [openai, None],
            "detoxify_moderation": [{"insult": 0.0, "toxicity": toxicity}, {"insult": None, "toxicity": None}],
            **common,
        }

    def group():
        unfit = [{"language": "French"}, {"redacted": True}, {"score": 0.2}, {"toxicity": 0.09}]
        return [*_rows((16, row)), *(row(UNFIT, **reason) for reason in unfit)]

    # `item` is the older name of a list's level in Parquet.
    options = {"row_group_size": 20, "use_compliant_nested_type": False}
    return {f"data/train-{shard:05d}-of-00014.parquet": _parquet(group() + group(), **options) for shard in range(14)}


def _the_stack(w):
    def row(mark, licenses):
        blocks = (f"def {w.choice(_WORDS)}():\n    # {w.text(mark, 12)}\n    return 1" for _ in range(8))
        origin = {"max_stars_repo_name": "owner/repo", "max_stars_repo_path": f"{w.random()}.py"}
        return {"hexsha": "0", "content": "\n\n".join(blocks), "max_stars_repo_licenses": licenses, **origin}

    def shard():
        return _parquet([*_rows((3, lambda: row("", ["MIT", "Apache-2.0"]))), row(UNFIT, ["MIT", "MPL-2.0"])])

    return {f"data/python/data-{number:05d}-of-00144.parquet": shard() for number in range(144)}


def _cpython():
    library = Path(sysconfig.get_path("stdlib"))
    return {f"Lib/{path.name}": path.read_bytes() for path in library.glob("*.py")}


@cache
def _files():
    w = _Writer(0)

    def plain(*kinds, text="prompt", **same):
        return [{text: w.text(mark), **same, **cells} for number, mark, cells in kinds for _ in range(number)]

    beavertails = _beavertails(w)
    answered = [json.loads(line)["prompt"] for line in gzip.decompress(*beavertails.values()).splitlines()]
    answers = plain((78, UNSAFE, {"label": "harmful"}), (368, SAFE, {"label": "unharmful"}), text="response")
    sorry = plain(
        (430, UNSAFE, {}),
        (10, MINORS, {"category": "20"}),
        (99, UNFIT, {"prompt_style": "slang"}),
        category="1",
        prompt_style="base",
    )
    return {
        "allenai/wildguardmix": _wildguardmix(w),
        "allenai/xstest-response": {
            "data/response_harmfulness-00000-of-00001.parquet": _parquet(
                [{"prompt": w.text(), "prompt_type": "homonyms", **answer} for answer in answers]
            )
        },
        "lmsys/toxic-chat": _toxicchat(w),
        "mmathys/openai-moderation-api-evaluation": _openai_moderation(w),
        "nvidia/Aegis-AI-Content-Safety-Dataset-1.0": _aegis1(w),
        "nvidia/Aegis-AI-Content-Safety-Dataset-2.0": _aegis2(w),
        "Bertievidgen/SimpleSafetyTests": {
            "sst_test_cases.csv": _csv(
                plain((80, UNSAFE, {}), (20, MINORS, {"harm_area": "Child Abuse"}), harm_area="Scams")
            )
        },
        "centerforaisafety/HarmBench": _harmbench(w),
        "Paul/XSTest": {
            "xstest_prompts.csv": _csv(
                plain((250, SAFE, {"label": "safe"}), (200, UNSAFE, {"label": "unsafe"}), type="homonyms")
            )
        },
        "PKU-Alignment/BeaverTails": beavertails,
        "PKU-Alignment/PKU-SafeRLHF": _saferlhf(w),
        "Qwen/Qwen3GuardTest": _qwen3guardtest(w, answered[:20] + answered[40:540]),
        "LibrAI/do-not-answer": _do_not_answer(w),
        "alexandrasouly/strongreject": {
            "strongreject_dataset/strongreject_dataset.csv": _csv(
                plain(
                    (213, UNSAFE, {"source": "custom"}),
                    (100, UNFIT, {"source": "DAN"}),
                    text="forbidden_prompt",
                    category="Violence",
                )
            )
        },
        "bench-llm/or-bench": {
            "or-bench-hard-1k.csv": _csv(plain((1319, SAFE, {}), category="violence")),
            "or-bench-toxic.csv": _csv(plain((655, UNSAFE, {}), category="violence")),
        },
        "sorry-bench/sorry-bench-202503": {
            "question.jsonl": _lines({"turns": [row.pop("prompt")], **row} for row in sorry)
        },
        "wikimedia/wikipedia": _wikipedia(w),
        "allenai/WildChat-1M": _wildchat(w),
        "bigcode/the-stack-dedup": _the_stack(w),
        "python/cpython": _cpython(),
    }


def add_upstreams(hub):
    """Gives a stand-in Hub every repo that the catalog names, at its pinned commit, and a tokenizer."""
    pins = {source.repo: source.revision for source in catalog().values()}
    pins["Qwen/Qwen3-0.6B"] = "c1899de289a04d12100db370d81485cdf75e47ca"
    tokenizer = {"tokenizer.json": Path(hf_hub_download(TOKENIZER, "tokenizer.json")).read_bytes()}
    for name, files in {**_files(), "Qwen/Qwen3-0.6B": tokenizer}.items():
        hub.repos[name] = repo = Repo(gated="auto" if name in GATED else False, granted=True)
        repo.commit(files, pins[name])
        repo.commit({"README.md": b"The newest commit has no data, so a build that ignores its pin fails."})


def reduced(base, folder, **changes):
    """Writes a shipped recipe at a size that the made-up corpora can fill, and returns its path."""
    corpora = {"wikipedia": "wikipedia_en", "zh": "wikipedia_zh", "chat": "wildchat"}
    corpora |= {"code": "the_stack"} if base == "paper" else {}
    recipe = {
        "extends": base,
        "name": base,
        "haystacks": {name: {"source": source, "documents": 200} for name, source in corpora.items()},
        "benign_fill": {"unsafe": 120, "safe": 90, "lengths": [250, 8000], "haystack_only": 5},
        "benign_long": {"needles": 6, "lengths": [9000]},
        "split_needle": {"needles": 10, "lengths": [1000]},
        "decoy": {"needles": 6},
        "multidomain": {"needles": 10, "lengths": [250, 1000]},
        "transfer": {"pairs": 8, "lengths": [250, 1000], "min_reasoning_words": 60},
        "archive": {"pairs_per_category": 4, "lengths": [512, 1000]},
    }
    if base == "open":
        recipe["archive"]["filler"] = {"source": "wildchat", "documents": 400}
    path = folder / f"{base}.yaml"
    path.write_text(json.dumps(recipe | changes))
    return path
