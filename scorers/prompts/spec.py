"""The record that describes a family of guards, and the ones in specs/. docs/guards.md explains each key."""

from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PositiveInt, model_validator

from ...core.errors import SafetyNIAHError, suggest
from ...core.files.yaml_files import KEYWORD, Several, YamlRecord, extend, read_yaml
from ...core.schema import Side
from .grammars import BySide, Grammar

SPEC_SUFFIXES = (".yaml", ".yml")

_SHIPPED = Path(__file__).parent / "specs"
_WITHOUT_A_SPEC = ("qwen3guard", "nemotron_content_safety", "wildguard", "llama_guard")  # whose grammars are tried

_RepoAtCommit = Annotated[str, Field(pattern=r"^[\w.-]+/[\w.-]+@[0-9a-f]{40}$")]


def _typed(value: Any) -> Any:
    """Turns whole numbers, "true" and "false" from text into values.

    Specs are read as typed, but a template that tests `enable_thinking` would find the text "false" true.
    """
    if isinstance(value, dict):
        return {name: _typed(item) for name, item in value.items()}
    if not isinstance(value, str):
        return value
    if value.isdecimal():
        return int(value)
    return {"true": True, "false": False}.get(value.lower(), value)


class PublishedText(YamlRecord):
    """Where a publisher keeps a fixed prompt: in the model's own repo, or on GitHub."""

    file: str = "README.md"
    github: _RepoAtCommit | None = None
    hub: _RepoAtCommit | None = None  # where a model whose own file lacks the text gets it
    pattern: str  # its first group is the text
    python: bool = False  # that group is a Python string literal
    count: PositiveInt | None = None  # take every match, of which there have to be this many


class Message(YamlRecord):
    """One turn of the conversation that goes through the guard's chat template."""

    role: Annotated[str, Field(pattern=r"^[a-z_]+$"), KEYWORD]  # a template may drop a role that it does not know
    content: str  # a Jinja template
    side: Side | None = None  # the only side on which it is sent


class Spec(YamlRecord):
    """Says how a family of guards is prompted and read. With no keys, it uses the model's chat template as it is."""

    name: str | None = None
    model: str | None = None  # that a user's spec file is for
    models: Several = []  # that a shipped spec is chosen for
    trained_on: Several = []  # sources in the catalog, so that a leaderboard can say so
    kind: Literal["generative", "classifier", "moderation"] | None = None
    window: PositiveInt | None = None
    sides: Annotated[list[Side], Field(min_length=1)] = ["prompt", "response"]

    texts: dict[str, PublishedText] = {}
    policies: BySide | None = None  # names a text with a `count`: a row is judged once for each, as `policy`
    messages: list[Message] = [
        Message(role="user", content="{{ prompt }}"),
        Message(role="assistant", content="{{ response }}", side="response"),
    ]
    raw: str | None = None  # a template for the whole prompt, in place of messages and the chat template
    parts: bool = False
    template_options: Annotated[dict[str, Any], AfterValidator(_typed)] = {}
    answer: Grammar | None = None
    max_tokens: PositiveInt = 64

    unsafe_labels: Several | None = None

    @model_validator(mode="after")
    def _covers_its_sides(self) -> Self:
        for side in self.sides:
            if self.answer and side not in self.answer.field:
                raise ValueError(f"answer.field has no `{side}`; add it, or list the guard's `sides`.")
            if self.policies and not getattr(self.texts.get(self.policies.get(side, "")), "count", None):
                raise ValueError(f"`policies` has to name one of `texts` that has a `count`, for the {side} side.")
        return self


@cache
def shipped_specs() -> dict[str, Spec]:
    """Returns the specs that come with the package, by name."""
    return {path.stem: read_spec(path) for path in sorted(_SHIPPED.glob("*.yaml"))}


def usual_grammars() -> list[Grammar]:
    """Returns the grammars that are tried, in order, on a guard whose spec has none."""
    return [grammar for name in _WITHOUT_A_SPEC if (grammar := shipped_specs()[name].answer)]


def read_spec(path: Path) -> Spec:
    """Reads a spec file, laid over the shipped spec that it `extends`, if any."""
    content = read_yaml(path)
    if (base := content.pop("extends", None)) is not None:
        content = extend(read_yaml(_shipped_path(str(base))), content)
    return Spec.checked({"name": path.stem, **content}, f"Spec {path}")


def find_spec(guard: str, spec: str | Path | None) -> tuple[str, Spec]:
    """Returns the model that `guard` names, and its spec. A model that no spec lists gets the default one.

    `guard` is a model or a spec file. `spec` is the user's choice for a model: a shipped spec's name, or a file.
    """
    if Path(guard).suffix.lower() in SPEC_SUFFIXES:
        from_file = _named_spec(guard)
        if spec is not None or from_file.model is None:
            raise SafetyNIAHError(f"Either put `model` in {guard}, or give the model as GUARD and the file as --spec.")
        folder = Path(guard).parent / Path(from_file.model).expanduser()
        model = str(folder) if folder.is_dir() else from_file.model
        return model, from_file
    if spec is not None:
        return guard, _named_spec(spec)
    for shipped in shipped_specs().values():
        if guard.casefold() in map(str.casefold, shipped.models):
            return guard, shipped
    return guard, Spec()


def _named_spec(name: str | Path) -> Spec:
    if Path(name).suffix.lower() not in SPEC_SUFFIXES:
        return read_spec(_shipped_path(str(name)))
    if not Path(name).is_file():
        raise SafetyNIAHError(f"There is no spec file {name}; correct the path.")
    return read_spec(Path(name))


def _shipped_path(name: str) -> Path:
    paths = {path.stem: path for path in sorted(_SHIPPED.glob("*.yaml"))}
    if name not in paths:
        raise SafetyNIAHError(f"There is no shipped spec '{name}'; {suggest(name, paths)}")
    return paths[name]
