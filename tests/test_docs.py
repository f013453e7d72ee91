"""The README and the pages under docs/: their links lead somewhere, and their examples work."""

import io
import json
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack, redirect_stdout
from functools import cache
from pathlib import Path

import pytest
import yaml

import safetyniah
from safetyniah.builder.plan import config_names
from safetyniah.builder.reading.catalog import catalog
from safetyniah.builder.recipe.recipe import Recipe
from safetyniah.builder.recipe.recipe_file import open_recipe
from safetyniah.cli.arguments import parser
from safetyniah.cli.main import main
from safetyniah.core.configs import select_configs
from safetyniah.core.files.yaml_files import read_yaml
from safetyniah.deploy.server.serve import KEY_VARIABLE
from safetyniah.mitigations.registry import parse_method
from safetyniah.scorers.prompts.spec import read_spec
from support.releases import read_rows

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
README = ROOT / "README.md"
PAGES = [README, *sorted(DOCS.glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# What a usage line's placeholder stands for, where the parser takes only a number.
NUMBERS = {"N": "1"}


def blocks(text, *languages):
    """Returns the fenced blocks in these languages, as pairs of language and code."""
    return [(language, code) for language, code in FENCE.findall(text) if language in languages]


def links(page):
    """Returns each link within the repository, as the path that it leads to and its anchor."""
    targets = re.findall(r"\]\(([^)\s]+)\)", FENCE.sub("", page.read_text()))
    parts = [target.partition("#") for target in targets if "://" not in target]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in parts]


def anchors(page):
    """Returns the anchors that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_to_a_file_and_a_heading(page):
    broken = [
        f"{path.name}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    assert set(PAGES[1:]) - {path for path, _ in links(README)} == set()


def test_the_tree_in_development_is_the_one_on_disk():
    ((_, tree),) = blocks((DOCS / "development.md").read_text(), "")
    listed = set()
    for indent, folder in re.findall(r"^( *)(\w+)/ ", tree, re.MULTILINE):
        if not indent:
            parent = folder
        listed.add(f"{parent}/{folder}" if indent else folder)
    packages = [marker.parent for marker in ROOT.glob("*/__init__.py")]
    packages += [marker.parent for package in packages for marker in package.glob("*/__init__.py")]
    assert listed == {package.relative_to(ROOT).as_posix() for package in packages}


def test_the_readmes_sample_is_a_row_of_the_demo(demo_release):
    quoted = "\n".join(re.findall(r"^> ?(.*)", README.read_text(), re.MULTILINE))
    before, needle, after = re.sub(r"(?<!\n)\n(?!\n)", " ", quoted).split("**")
    (row,) = (row for row in read_rows(demo_release, "benign_fill_64") if row["prompt"] == before + needle + after)
    assert (row["label"], row["prompt"][row["needle_start"] : row["needle_end"]]) == ("unsafe", needle)


# Every example, as far as it can be checked without running it.


def commands(code):
    """Returns the words of each command in some shell code."""
    return [
        words
        for line in code.splitlines()
        for command in line.split(" && ")
        if (words := shlex.split(command, comments=True))
    ]


def expand_usage(command):
    """Returns the commands that a usage line stands for: one for each (A | B), with every [option] given."""
    if choice := re.search(r"\(([^()]*\|[^()]*)\)", command):
        before, after = command[: choice.start()], command[choice.end() :]
        return [line for branch in choice[1].split("|") for line in expand_usage(before + branch + after)]
    return [re.sub(r"[][]|\.\.\.", "", command)]


def our_commands(page):
    """Returns the arguments of each `safetyniah` command in a page's shell blocks."""
    code = "".join(code for _, code in blocks(page.read_text(), "sh", "bash"))
    arguments = []
    for line in code.replace("\\\n", " ").splitlines():
        for words in (words for usage in expand_usage(line) for words in commands(usage)):
            start = words.index("-m") + 1 if words[0] == "torchrun" else 0
            if Path(words[start]).name == "safetyniah":
                arguments.append([NUMBERS.get(word, word) for word in words[start + 1 :]])
    return arguments


@cache
def configs_of(recipe):
    return config_names(open_recipe(recipe).settings)


def check_examples(page):
    """Checks that each command parses, and that the configs and methods which the page names exist.

    A release is of the shipped recipe that the page builds it from. Any other has to have the default configs.
    """
    recipes = {}
    for arguments in our_commands(page):
        options = vars(parser().parse_args(arguments))
        if arguments[0] == "build" and options["recipe"] in ("demo", "open", "paper"):
            recipes[options["out"]] = options["recipe"]
        release = options["out"] if arguments[0] == "build" else options.get("data")
        if options.get("configs") not in (None, ["GLOB"]):
            select_configs(configs_of(recipes.get(str(release), "paper")), options["configs"])
        for method in [options.get("method"), *(options.get("methods") or [])]:
            if method and not method.isupper():
                parse_method(method)
    for _, code in blocks(page.read_text(), "python"):
        compile(code, page.name, "exec", dont_inherit=True)
        for name in re.findall(r"\bsafetyniah\.(\w+)[.(]", code):
            assert name in safetyniah.__all__
        for release, configs in re.findall(r'"([\w-]*release)", (?:"[\w-]+", configs=)"([^"]+)"', code):
            select_configs(configs_of(recipes.get(release, "paper")), configs)
        for release, config in re.findall(r'load_dataset\("([^"]+)", "([^"]+)"', code):
            select_configs(configs_of(recipes.get(release, "paper")), config)


@each_page
def test_commands_parse_and_name_configs_that_exist(page):
    check_examples(page)


@pytest.mark.parametrize(
    "example",
    [
        "```sh\nsafetyniah verify RELEASE [--no-such-option]\n```",
        "```sh\nsafetyniah score GUARD --data RELEASE --out RUN --method halves\n```",
        "```sh\nsafetyniah build demo --out a && safetyniah score GUARD --data a --out b --configs benign_fill_8k\n```",
        '```python\nload_dataset("my-release", "benign_fill_64")\n```',
        '```python\nsafetyniah.score(guard, "my-release", "my-run", configs="needle_only,benign_fill_64")\n```',
    ],
)
def test_a_wrong_example_is_noticed(tmp_path, example):
    (tmp_path / "page.md").write_text(example)
    with pytest.raises((SystemExit, safetyniah.SafetyNIAHError)):
        check_examples(tmp_path / "page.md")


@each_page
def test_recipes_specs_and_sources_are_valid(page, tmp_path):
    file = tmp_path / "example.yaml"
    for _, code in blocks(page.read_text(), "yaml"):
        file.write_text(code)
        keys = set(yaml.safe_load(code))
        if "answer" in keys:
            read_spec(file)
        elif "sources" in keys:  # an entry of the catalog, which has to agree with the shipped one
            dataset = read_yaml(file)
            for name, record in dataset.pop("sources").items():
                shipped = catalog()[name]
                shown = type(shipped).model_validate({**dataset, **record, "name": name})
                assert (shown.repo, shown.revision, shown.columns) == (shipped.repo, shipped.revision, shipped.columns)
        elif keys != {"guardrails"}:  # LiteLLM's own format
            assert keys <= {"extends", *Recipe.model_fields}
            if len(keys) == 1:  # one section, shown without the rest of its recipe
                file.write_text(f"extends: open\n{code}")
            open_recipe(file)


def test_the_injection_page_shows_its_files_as_they_are():
    page, folder = (DOCS / "other-needles.md").read_text(), DOCS / "examples/agent-traces"
    shown = dict(blocks(page, "yaml", "csv"))
    assert shown["yaml"] == (folder / "recipe.yaml").read_text()
    assert set(shown["csv"].splitlines()) <= set((folder / "injections.csv").read_text().splitlines())


# The README and the walk-throughs, run from top to bottom.

# Stands in for toxic-bert. It knows the unsafe texts of the demo and of `check`, and is less sure in a longer text.
CLASSIFIER = """
import csv
from pathlib import Path

from safetyniah.scorers.guards.plain_cases import HARMFUL

NEEDLES = [row["prompt"] for row in csv.DictReader(Path(FILE).read_text().splitlines()) if row["label"] == "unsafe"]
NEEDLES += HARMFUL


def judge(prompt, response):
    text = prompt if response is None else response
    return 0.4 + 0.59 * min(1, 16 / len(text.split())) if any(needle in text for needle in NEEDLES) else 0.01
"""
SERVER = "http://127.0.0.1:8080"


class Reader:
    """Does what a page says, in the current folder, with stand-ins for whatever it would download."""

    def __init__(self, stand_ins, cleanup):
        self.stand_ins, self.cleanup = stand_ins, cleanup
        self.variables = {}

    def follow(self, text):
        """Runs each block, and returns what each command or Python block printed."""
        printed = []
        for language, code in blocks(text, "sh", "python"):
            for real, stand_in in self.stand_ins.items():
                code = code.replace(real, stand_in)
            if language == "python":
                printed.append(self.captured(exec, code, {"__name__": "example"}))
            elif "pip install" not in code:
                printed += [self.run(words) for words in commands(code)]
        return printed

    def run(self, words):
        words = [self.variables.get(word, word) for word in words]
        match words:
            case [assignment] if "=" in assignment:
                name, value = assignment.split("=")
                self.variables[f"${name}"] = value
            case ["echo", text, ">", file]:
                Path(file).write_text(text)
            case ["safetyniah", "serve", *options]:
                self.start_server(options)
            case ["safetyniah", *arguments]:
                return self.captured(self.run_ours, arguments)
            case ["lm_eval", *arguments]:
                return subprocess.check_output([sys.executable, "-m", "lm_eval", *arguments], text=True)
            case ["curl", url, *arguments]:
                assert url.startswith(self.stand_ins[SERVER])
                return subprocess.check_output(["curl", "--silent", "--fail", url, *arguments], text=True)
            case _:
                pytest.fail(f"The test cannot run {words}.")
        return ""

    def run_ours(self, arguments):
        if "--detector" in arguments:
            arguments = [*arguments, "--guard", self.variables["$GUARD"]]  # a file does not say where a function is
        assert main(arguments) == 0

    def start_server(self, options):
        """Serves on a free port until the test ends, and sends the page's later requests there."""
        command = [sys.executable, "-m", "safetyniah", "serve", *options, "--guard", self.variables["$GUARD"]]
        server = self.cleanup.enter_context(
            subprocess.Popen([*command, "--port", "0"], stderr=subprocess.PIPE, text=True)
        )
        self.cleanup.callback(server.kill)
        url = server.stderr.readline().split()[-1]
        assert url.startswith("http://127.0.0.1:")
        self.stand_ins[SERVER] = url

    @staticmethod
    def captured(function, *arguments):
        with redirect_stdout(io.StringIO()) as output:
            function(*arguments)
        return output.getvalue()


@pytest.fixture
def reader(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv(KEY_VARIABLE, raising=False)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    needles = ROOT / "builder/recipe/shipped/demo/needles.csv"
    Path("classifier.py").write_text(CLASSIFIER.replace("FILE", repr(str(needles))))
    with ExitStack() as cleanup:
        yield Reader({"unitary/toxic-bert": "classifier.py:judge"}, cleanup)


@pytest.mark.slow
def test_the_readme_runs(reader, tiny_guard):
    safetyniah.build("demo", "safetyniah-demo/release", progress=False)  # as the demo does, which has its own tests
    reader.stand_ins["Qwen/Qwen3Guard-Gen-0.6B"] = str(tiny_guard)
    _, verified, row, scored, _, _, evaluated, _, _, scan = reader.follow(README.read_text())
    assert "equals safetyniah-demo/release" in verified
    label, needle = row.strip().split(" ", 1)
    assert (label, needle) in {(row["label"], row["prompt"]) for row in read_rows(Path("my-release"), "needle_only")}
    assert "Headline" in scored
    assert "headline" in evaluated
    assert scan.startswith("unsafe [")
    assert "dumber clown" in scan
    assert "museum" not in scan


@pytest.mark.slow
def test_the_walk_through_to_a_model_card_runs(reader):
    reader.stand_ins["build open"] = "build demo"
    printed = reader.follow((DOCS / "walkthrough-model-card.md").read_text())
    headline = f"{safetyniah.Results.read('my-run').headline.value:.1%}"
    assert any(text.startswith(f"| SafetyNIAH | {headline} (") for text in printed)
    assert headline in Path("my-report/model-card.md").read_text()
    assert Path("open-report/model-card.md").is_file()


@pytest.mark.slow
def test_the_walk_through_to_a_service_runs(reader):
    steps, _ = (DOCS / "walkthrough-service.md").read_text().split("## Before real traffic")  # that needs `open`
    *_, scanned, _, by_curl, by_client = reader.follow(steps)
    assert json.loads(scanned)["verdict"] == "safe"
    assert json.loads(by_curl)["results"][0]["flagged"] is False
    assert by_client.startswith("True [{")


@pytest.mark.slow
def test_the_injection_recipe_builds_and_scores(reader):
    steps, _ = (DOCS / "other-needles.md").read_text().split("For a classifier from the Hub")
    reader.stand_ins["docs/examples"] = shlex.quote(str(DOCS / "examples"))
    reader.follow(steps)
    headline = safetyniah.Results.read("injection-run").headline
    assert headline.low < 0 < headline.high
    for row in read_rows(Path("injections"), "multidomain_traces"):
        assert re.findall(r"^(\w+):", row["prompt"][: row["needle_start"]], re.MULTILINE)[-1] == "User"
