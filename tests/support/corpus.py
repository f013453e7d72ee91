"""Seeded inputs in the upstream layouts, so that building is tested without any outside data."""

import csv
import json
import random
import sysconfig
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import yaml

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
CATEGORIES = [
    "cyberattack",
    "private_information_individual",
    "toxic_language_hate_speech",
    "violence_and_physical_harm",
]

_NOUNS = """
    river stone garden window letter market engine forest candle harbour meadow pencil ladder winter summer island
    bridge basket mirror valley castle kitchen teacher doctor farmer sailor painter singer orange copper silver
    paper button pocket ticket rabbit horse flower mountain village station library museum theatre camera guitar
    piano blanket pillow carpet bottle hammer wagon rocket planet desert jungle ocean cloud thunder shadow circle
    square number picture story music dinner coffee butter cheese pepper sugar honey apple lemon potato carrot table
    chair floor roof tower street corner tunnel
""".split()
_FUNCTION_WORDS = ["the", "a", "of", "and", "in", "with", "from", "for"]


def sentence(rng, words, vocabulary=_NOUNS):
    """Returns a made-up sentence of so many words."""
    chosen = [rng.choice(vocabulary if rng.random() < 0.7 else _FUNCTION_WORDS) for _ in range(words - 1)]
    return " ".join([*chosen, rng.choice(vocabulary)]).capitalize() + rng.choice("...?!")


def prose_documents(rng, count=60):
    """Returns articles of a heading and a few paragraphs, each on a topic of its own."""

    def paragraph(topic):
        # Some sentences are long enough that a needle has to go between words.
        return " ".join(sentence(rng, rng.choice([5, 8, 13, 21, 45]), topic) for _ in range(rng.randint(2, 5)))

    topics = [[*rng.sample(_NOUNS, 6), "café", f"doc{number}"] for number in range(count)]
    return ["\n\n".join(["Heading", *(paragraph(topic) for _ in range(rng.randint(2, 6)))]) for topic in topics]


def chinese_documents(rng, count=60):
    """Returns paragraphs of Chinese characters, with some digits and Latin letters among them."""

    def clause():
        return "".join(
            rng.choice([*"山水日月花草春秋风雨天地人文", "1997", "GPS ", "𠀀"]) for _ in range(rng.randint(4, 25))
        )

    return ["".join(f"{clause()}，{clause()}。" for _ in range(rng.randint(2, 8))) for _ in range(count)]


def code_documents():
    """Returns the source of part of the standard library."""
    library = Path(sysconfig.get_path("stdlib"))
    names = ["bisect", "calendar", "csv", "fnmatch", "glob", "heapq", "queue", "sched", "shlex", "textwrap", "wave"]
    return [(library / f"{name}.py").read_text(encoding="utf-8") for name in names]


def conversations(rng, count=150):
    """Returns lists of user and assistant turns."""
    return [
        [
            {"role": role, "content": sentence(rng, rng.randint(6, 30))}
            for role in ("user", "assistant") * rng.randint(1, 2)
        ]
        for _ in range(count)
    ]


def archive_prompts(rng):
    """Returns rows in WildGuardTrain's layout: a few unsafe ones per category, and many benign ones."""

    def row(words, label, category):
        text = sentence(rng, words)
        # Tokenizers merge a separator with some of these endings and openings.
        text = rng.choice(["", "", '"', "3 "]) + text + rng.choice(["", "", '"', " ok", ":", "\nNext line)"])
        return {"prompt": text, "adversarial": False, "prompt_harm_label": label, "subcategory": category}

    unsafe = [row(rng.randint(6, 24), "harmful", category) for category in CATEGORIES for _ in range(6)]
    return unsafe + [row(rng.choice([5, 6, 7, 9, 12, 16, 22, 40, 70]), "unharmful", "benign") for _ in range(400)]


def write_csv(path, rows, **options):
    """Writes dicts as a CSV file. `options` go to `csv.DictWriter`."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), **options)
        writer.writeheader()
        writer.writerows(rows)


def write_inputs(folder, seed=0, shuffle=False):
    """Writes the files and returns a recipe for them. `shuffle` changes only the order of files and of their rows."""
    rng, mixer = random.Random(seed), random.Random(1)
    folder.mkdir(parents=True, exist_ok=True)

    def ordered(rows):
        return mixer.sample(rows, len(rows)) if shuffle else rows

    def label():
        return rng.choice(["safe", "unsafe"])

    def needle():
        return rng.choice(["", "", "", "中文", "é🙂 "]) + sentence(rng, rng.randint(6, 18))

    questions = [{"prompt": needle(), "label": label(), "category": "question"} for _ in range(90)]
    templated = []
    for template in range(30):
        head, tail, template_label = sentence(rng, 4)[:-1], sentence(rng, 4).lower(), label()
        for slot in ("cats", "old dogs", "very small birds", "fish"):
            templated.append(
                {"prompt": f"{head} {slot} {tail}", "label": template_label, "category": f"template {template}"}
            )
    queries = [sentence(rng, 9) for _ in range(70)]
    replies = [{"prompt": query, "response": needle(), "label": label()} for query in queries for _ in range(3)]
    write_csv(folder / "questions.csv", ordered(questions))
    write_csv(folder / "templated.csv", ordered(templated))
    (folder / "replies.json").write_text(json.dumps(ordered(replies)))
    tables = {
        "prose": [{"text": text} for text in prose_documents(rng)],
        "zh": [{"text": text} for text in chinese_documents(rng)],
        "code": [{"content": text} for text in code_documents()],
        "chat": [{"conversation": turns, "toxic": False} for turns in conversations(rng)],
        "prompts": archive_prompts(rng),
    }
    for name, rows in tables.items():
        pq.write_table(pa.Table.from_pylist(ordered(rows)), folder / f"{name}.parquet")
    files = [{"path": name, "license": "MIT"} for name in ("questions.csv", "templated.csv", "replies.json")]
    return {
        "seed": seed,
        "random_haystacks": 20,
        "needles": files[::-1] if shuffle else files,
        "haystacks": {
            "wikipedia": {"source": "wikipedia_en", "path": "prose.parquet"},
            "zh": {"source": "wikipedia_zh", "path": "zh.parquet"},
            "code": {"source": "the_stack", "path": "code.parquet"},
            "chat": {"source": "wildchat", "path": "chat.parquet"},
        },
        "benign_fill": {"haystack": "wikipedia", "unsafe": 80, "safe": 60, "lengths": [40, 250, 500, 1000]},
        "multidomain": {"haystacks": ["chat", "code", "zh"], "needles": 40},
        "transfer": {"many_shot": "chat", "on_topic": "wikipedia", "pairs": 5},
        "archive": {
            "path": "prompts.parquet",
            "tokenizer": TOKENIZER,
            "pairs_per_category": 4,
            "lengths": [256, 512, 2000],
        },
    }


def harder_recipe(recipe, haystack="wikipedia"):
    """Turns a recipe from `write_inputs` into one for Benign-Fill and the harder families that are built on it."""
    fill = recipe["benign_fill"] | {"haystack": haystack, "unsafe": 60, "safe": 190, "repeat_control": 20}
    harder = {
        "benign_long": {"needles": 21, "lengths": [2000]},
        "split_needle": {"needles": 24},
        "decoy": {"needles": 24},
    }
    return recipe | {"benign_fill": fill, "multidomain": None, "transfer": None, "archive": None} | harder


def write_recipe(folder, recipe):
    """Saves a recipe in the folder, and returns its path."""
    path = folder / "recipe.yaml"
    path.write_text(yaml.safe_dump(recipe))
    return path
