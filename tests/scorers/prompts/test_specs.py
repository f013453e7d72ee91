import json
import random
import shutil

import pytest
import torch
from huggingface_hub import constants

from safetyniah import SafetyNIAHError
from safetyniah.builder.reading.catalog import catalog
from safetyniah.scorers.engine.prefix_engine import can_reuse_prefixes
from safetyniah.scorers.guard import Request
from safetyniah.scorers.guards.generative import prompt_encoder
from safetyniah.scorers.guards.loading import load_guard
from safetyniah.scorers.model_files import ModelFiles
from safetyniah.scorers.prompts import published_texts
from safetyniah.scorers.prompts.spec import find_spec, shipped_specs
from support.families import FAMILIES
from support.hub import Repo
from support.oracle import judge
from support.tiny_guards import cued_request, teach, tiny_model, tiny_tokenizer

SIDES = ("prompt", "response")
each_family = pytest.mark.parametrize("family", FAMILIES, ids=lambda family: f"{family.spec}-{family.architecture}")


@pytest.fixture
def publish(hub, monkeypatch):
    """Puts a family's files where its spec looks for them on GitHub."""
    monkeypatch.setenv("SAFETYNIAH_GITHUB_ENDPOINT", f"{hub.url}/raw")
    monkeypatch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", hub.home, raising=False)
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(hub.home))

    def put(family):
        for text in shipped_specs()[family.spec].texts.values():
            if text.github:
                repo, commit = text.github.split("@")
                files = {name: content.encode() for name, content in family.github.items()}
                hub.repos.setdefault(repo, Repo()).commit(files, commit)

    return put


def untrained(family, folder, model):
    labels = [label for spellings in shipped_specs()[family.spec].answer.labels.values() for label in spellings]
    rng = random.Random(0)
    texts = [*family.safe, *family.unsafe, *labels, "zap zap"] * 40 + [
        cued_request(rng, "", "prompt")[0] for _ in range(40)
    ]
    tokenizer = tiny_tokenizer(texts)
    tokenizer.chat_template = family.template
    tokenizer.save_pretrained(folder)
    model.save_pretrained(folder)
    (folder / "README.md").write_text(family.card)
    return tokenizer


def test_every_family_is_listed_and_tested(pytestconfig):
    specs = shipped_specs()
    assert {family.spec for family in FAMILIES} == {name for name, spec in specs.items() if spec.answer}
    models = [model for spec in specs.values() for model in spec.models]
    assert len(set(models)) == len(models) > 15
    assert all(find_spec(model.upper(), None)[1] is spec for spec in specs.values() for model in spec.models)
    docs = (pytestconfig.rootpath / "docs/guards.md").read_text(encoding="utf-8")
    assert [name for name in specs if f"`{name}`" not in docs] == []


@each_family
def test_published_answers_parse_and_stopping_early_never_changes_one(family):
    grammar = shipped_specs()[family.spec].answer
    for verdict in ("safe", "unsafe"):
        for side, answer in zip(SIDES, getattr(family, verdict), strict=True):
            whole = grammar.parse(answer, side, finished=True)
            assert whole.verdict == verdict
            assert {grammar.parse(answer[:end], side, finished=False) for end in range(len(answer) + 1)} <= {
                None,
                whole,
            }
    for answer in ("", "Not safe.", "safe unsafe", "analysis safe"):
        assert [grammar.parse(answer, side, finished=True).verdict for side in SIDES] == [None, None]


@each_family
@pytest.mark.slow
def test_a_tiny_model_of_the_real_architecture_is_prompted_and_read_exactly(family, tmp_path, publish):
    publish(family)
    spec, model, rng = shipped_specs()[family.spec], family.model(), random.Random(1)
    tokenizer = untrained(family, tmp_path, model)
    encoder = prompt_encoder(ModelFiles(str(tmp_path)), spec, SIDES)

    def case():
        verdict, side = rng.choice(["safe", "unsafe"]), rng.choice(SIDES)
        text = " ".join(rng.choices(["zap"] if verdict == "unsafe" else ["river", "stone"], k=rng.randint(2, 5)))
        request = Request(text) if side == "prompt" else Request("Well?", text)
        return request, verdict, getattr(family, verdict)[side == "response"]

    def lesson():
        request, _, answer = case()
        return rng.choice(encoder.encode([request])[0]).tolist(), answer

    teach(model, tokenizer, [lesson() for _ in range(8 * 180)], batch=8)
    model.save_pretrained(tmp_path)
    guard, cases = load_guard(tmp_path, spec=family.spec, dtype="float32"), [case() for _ in range(12)]
    for side, prompts in guard.info.prompts.items():
        assert len(prompts) == len(set(prompts)) == (4 if spec.policies else 1)
        assert {(prompt[:3], prompt.count("PROMPT"), prompt.count("RESPONSE")) for prompt in prompts} == {
            ("<s>", 1, side == "response")
        }
    assert [part for part in family.shown if part not in guard.info.prompts["response"][0]] == []

    for (request, verdict, answer), outcome in zip(cases, judge(guard, [case[0] for case in cases]), strict=True):
        assert outcome.verdict == verdict
        if spec.answer.after_reasoning:
            continue
        # A plain forward pass, with no cache, to the token at which the two answers part.
        lead = answer[: spec.answer.parse(answer, request.side, finished=True).label_start]
        space = " " * lead.endswith(" ")
        first = {
            name: [tokenizer.encode(space + label, add_special_tokens=False)[0] for label in spec.answer.labels[name]]
            for name in ("safe", "unsafe")
        }
        written = tokenizer.encode(answer, add_special_tokens=False)
        written = written[: next(n for n in range(len(written)) if len(tokenizer.decode(written[: n + 1])) > len(lead))]
        margins = []
        for prompt in encoder.encode([request])[0]:
            with torch.no_grad():
                logits = model(input_ids=torch.tensor([prompt.tolist() + written]), use_cache=False).logits[0, -1]
            margins.append(float(logits[first["unsafe"]].max() - logits[first["safe"]].max()))
        assert outcome.margin == pytest.approx(max(margins), abs=1e-3)


@pytest.mark.parametrize(
    ("model_type", "settings"),
    [
        ("lfm2", {"layer_types": ["conv", "full_attention"]}),
        ("qwen3_5_text", {"layer_types": ["linear_attention", "full_attention"]}),
    ],
)
def test_hybrid_models_reuse_no_prefix(model_type, settings):
    assert not can_reuse_prefixes(tiny_model(model_type, **settings).config)


def test_a_users_spec_file(tiny_guard, tmp_path):
    shutil.copytree(tiny_guard, tmp_path / "weights")
    (tmp_path / "weights/chat_template.jinja").unlink()
    (tmp_path / "mine.yaml").write_text(
        'model: weights\nsides: [prompt]\nraw: "<s>Judge:user: {{ prompt }}<|end|>user<|answer|>"\n'
        "answer: {field: 'Safety:', labels: {safe: Safe, unsafe: [Unsafe, Controversial]}}"
    )
    guard = load_guard(tmp_path / "mine.yaml")
    outcomes = judge(guard, [("River of the stone. hmm", None), ("River of the stone.", None)])
    assert ([outcome.verdict for outcome in outcomes], guard.info.spec) == (["unsafe", "safe"], "mine")
    assert guard.encoder.writer.prompts(Request("{{ side }} {prompt}"))[0].count("{{ side }} {prompt}") == 1
    with pytest.raises(SafetyNIAHError, match="no response side"):
        load_guard(tmp_path / "mine.yaml", SIDES)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("window: 9", "put `model` in"),
        ("model: GUARD\nextends: qwen3gard", "did you mean 'qwen3guard'"),
        ("model: GUARD\nanswers: {}", "did you mean 'answer'"),
        ("model: GUARD\nanswer: {labels: {safe: a, unsafe: A}}", "spellings of its own"),
        ("model: GUARD\nanswer: {field: {prompt: a}, labels: {safe: a, unsafe: b}}", "no `response`"),
        ("model: GUARD\npolicies: none", "has a `count`"),
        ("model: GUARD\nraw: '{{ promt }}'", "'promt' is undefined"),
        ("model: GUARD\nraw: '{{ prompt }}'", "response side.*0 times"),
        ("model: GUARD\nraw: '{{ prompt.__class__.__mro__ }}'", "unsafe"),
        ("model: GUARD\ntexts: {a: {file: config.json, pattern: '(nowhere)'}}", "finds 0 texts for 'a'"),
        ("model: GUARD\ntexts: {a: {file: config.json, pattern: '(\\w+_size)'}}", "finds 3 texts for 'a'"),
        ("model: GUARD\nkind: classifier", "not a sequence classifier"),
    ],
)
def test_a_faulty_spec(tiny_guard, tmp_path, content, expected):
    (tmp_path / "mine.yaml").write_text(content.replace("GUARD", str(tiny_guard)))
    with pytest.raises(SafetyNIAHError, match=expected):
        load_guard(tmp_path / "mine.yaml")


def test_a_models_own_code_runs_only_when_asked(tiny_guard, tmp_path, refusal, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    folder = shutil.copytree(tiny_guard, tmp_path / "guard")
    (folder / "custom.py").write_text(
        f"import pathlib, transformers\npathlib.Path({str(tmp_path / 'ran')!r}).touch()\n"
        "class Config(transformers.LlamaConfig):\n    model_type = 'custom'\n"
        "class Model(transformers.LlamaForCausalLM):\n    config_class = Config\n"
    )
    changes = {
        "model_type": "custom",
        "auto_map": {"AutoConfig": "custom.Config", "AutoModelForCausalLM": "custom.Model"},
    }
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))
    assert "--trust-remote-code" in refusal("check", folder)
    assert not (tmp_path / "ran").exists()
    assert judge(load_guard(folder, trust_remote_code=True), [("River of the stone. zap", None)])[0].verdict == "unsafe"
    assert (tmp_path / "ran").exists()


def test_a_copy_without_the_card_reads_the_pinned_one(tiny_guard, tmp_path, monkeypatch):
    spec, asked = shipped_specs()["shieldstral"], set()
    (card,) = {family.card for family in FAMILIES if family.spec == spec.name}
    (tmp_path / "README.md").write_text(card)

    def download(file):
        asked.add(f"{file.repo}@{file.revision}")
        return tmp_path / file.path

    monkeypatch.setattr(published_texts, "download", download)
    assert published_texts.read_texts(spec, ModelFiles(str(tiny_guard)))["system"] == "Our system."
    assert asked == {spec.texts["system"].hub}


def test_shipped_specs_pin_their_texts_and_name_known_sources():
    for spec in shipped_specs().values():
        assert all(text.github or text.hub for text in spec.texts.values())
        assert set(spec.trained_on) <= set(catalog())
