"""Different functions get different fingerprints, and the same one gets the same wherever and whenever it runs."""

import importlib
import os
import subprocess
import sys

import pytest

from safetyniah import SafetyNIAHError
from safetyniah.scorers.guard import Request, run_guard
from safetyniah.scorers.guards.loading import load_guard

GUARDS = """
import collections, dataclasses, functools, re
import numpy as np

def short(text): return len(text) < 9
def long(text): return len(text) > 9
def by_short(prompt, response): return short(prompt)
def by_long(prompt, response): return long(prompt)

def listed(words, prompt, response): return any(word in prompt for word in words)
def closure(value): return lambda prompt, response: bool(value)
def default(words): return lambda prompt, response, *, words=words: prompt in words

@dataclasses.dataclass(slots=True)
class Bound:
    words: set
    def add_word(self, word): self.words.add(word)
    def judge(self, prompt, response): return prompt in self.words
    def other(self, prompt, response): return prompt not in self.words
    def __call__(self, prompt, response): return self.judge(prompt, response)

CALLS, CACHE = 0, {}
def counting(prompt, response):
    global CALLS
    CALLS += 1
    return CACHE.setdefault(prompt, 0.5)

def remembering():
    seen, cache, calls = [], {}, 0
    def guard(prompt, response):
        nonlocal calls
        calls += 1
        seen.append(prompt)
        known = cache
        known[prompt] = 0.5
        return 0.5
    return guard

def noting(prompt, response, counts=collections.Counter(), marker=object()):
    counts[prompt] += 1
    return 0.5

class Lazy:
    def __init__(self): self.model, self.cache, self.calls = None, {}, 0
    @functools.cached_property
    def pattern(self): return re.compile("a")
    def load(self): self.model = Bound({"a"})
    def __call__(self, prompt, response):
        self.load()
        self.calls += 1
        self.cache[prompt] = bool(self.pattern.match(prompt))
        return self.model(prompt, response)

WORDS = set("abcdefgh")
VALUES = [["a"], ["b"], {"a": [1]}, {"a": [2]}, re.compile("a"), re.compile("b"), np.ones(1), np.zeros(1), short, long]
ALL = [
    by_short, by_long, functools.lru_cache(by_short), functools.lru_cache(by_long),
    functools.partial(listed, ["a"]), functools.partial(listed, ["b"]), functools.partial(listed, WORDS),
    *map(closure, VALUES), default(["a"]), default(["b"]),
    Bound(WORDS), Bound({"b"}), Bound(WORDS).judge, Bound({"b"}).judge, Bound({"b"}).other,
    lambda prompt, response: prompt in {"a", "b", "c", "d"}, lambda prompt, response: prompt in {"a", "b", "c", "e"},
    counting, remembering(), noting, Lazy(),
]
"""
PRINT = "from safetyniah.scorers.guards.fingerprint import fingerprint; print(*map(fingerprint, ALL))"


def verdict_of(guard):
    return run_guard(guard, [Request("text")])[0].verdict


def test_functions_are_told_apart_and_keep_their_fingerprints_as_they_run():
    exec(GUARDS, namespace := {"__name__": "__main__"})
    guards = list(map(load_guard, namespace["ALL"]))
    revisions = [guard.info.revision for guard in guards]
    assert len(set(revisions)) == len(guards)
    assert all(map(verdict_of, guards))
    assert [load_guard(function).info.revision for function in namespace["ALL"]] == revisions


@pytest.mark.slow
def test_another_process_folder_and_hash_seed_give_the_same_fingerprints(tmp_path):
    printed = set()
    for seed in "12":
        (tmp_path / seed).mkdir()
        (tmp_path / seed / "guards.py").write_text(f"{GUARDS}\nALL.append(closure(__file__))\n{PRINT}")
        command = [sys.executable, tmp_path / seed / "guards.py"]
        printed.add(subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": seed}))
    assert len(printed) == 1


@pytest.mark.parametrize(
    "source",
    [
        "import rules\ndef flags(prompt, response): return rules.ANSWER",
        "from rules import ANSWER\ndef flags(prompt, response): return ANSWER",
        "def flags(prompt, response):\n    import rules\n    return rules.ANSWER",
        "def flags(prompt, response):\n    from kit.outer import inner\n    return inner.ANSWER",
    ],
)
def test_each_guard_file_gets_its_own_neighbours_and_an_edit_to_one_shows(tmp_path, source):
    def load(folder, answer):
        (tmp_path / folder / "kit").mkdir(parents=True, exist_ok=True)
        files = {
            "guard": source,
            "rules": f"ANSWER = {answer}",
            "kit/outer": "from . import inner",
            "kit/inner": "from rules import ANSWER",
        }
        for name, text in files.items():
            (tmp_path / folder / f"{name}.py").write_text(text)
        return load_guard(f"{tmp_path / folder}/guard.py:flags")

    path = list(sys.path)
    low, high = load("low", 0.1), load("high", 0.9)
    assert list(map(verdict_of, (low, high, low, high))) == ["safe", "unsafe"] * 2
    edited = load("low", 0.9)
    assert verdict_of(edited) == "unsafe"
    assert low.info.difference(edited.info) == "revision"
    assert high.info.difference(edited.info) is None
    assert (sys.path, {"rules", "kit"} & sys.modules.keys()) == (path, set())


def test_an_edit_to_a_module_on_the_path_shows_though_it_is_imported_late(tmp_path, monkeypatch):
    def flags(prompt, response):
        import users_late_rules

        return users_late_rules.ANSWER

    monkeypatch.syspath_prepend(tmp_path)
    revisions = set()
    for answer in (0.1, 0.9, 0.1):
        (tmp_path / "users_late_rules.py").write_text(f"ANSWER = {answer}")
        importlib.invalidate_caches()
        revisions.add(load_guard(flags).info.revision)
    assert len(revisions) == 2


def test_a_global_with_the_name_of_an_attribute_does_not_count():
    exec("def flags(prompt, response): return prompt.title()", namespace := {"title": 1})
    before = load_guard(namespace["flags"]).info.revision
    namespace["title"] = 2
    assert load_guard(namespace["flags"]).info.revision == before


def test_a_guard_file_that_does_not_run_is_one_line(tmp_path):
    (tmp_path / "guard.py").write_text("import no_such_neighbour")
    with pytest.raises(SafetyNIAHError, match=r"guard\.py raised ModuleNotFoundError"):
        load_guard(f"{tmp_path}/guard.py:flags")
