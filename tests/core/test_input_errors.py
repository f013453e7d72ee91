"""Reading JSON and YAML: where the limits lie, and what a refusal says."""

import pickle

import pytest

from safetyniah import Manifest, SafetyNIAHError
from safetyniah.core.errors import InputError, ShortageError
from safetyniah.core.files.json_files import read_json
from safetyniah.core.files.yaml_files import read_yaml
from safetyniah.core.limits import MAX_DEPTH


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"1 2", "it holds 2 JSON values, not one"),
        (b"\0", "it holds NUL bytes, so it is no text"),
        (b"a; b\xff", r"it is not UTF-8 text (see b'a; b\xff')"),
        (b'{"a; b": 1, "a; b": 2}', "it is not valid JSON (line 1: the key 'a; b' is given twice)"),
        (b"[" * 60 + b"]" * 60, "it is over the limit of 50 levels of nesting"),
    ],
)
def test_a_stored_file_is_refused_with_the_whole_cause_and_one_remedy(tmp_path, content, reason):
    path = tmp_path / "manifest.json"
    path.write_bytes(content)
    with pytest.raises(SafetyNIAHError) as refusal:
        Manifest.read(tmp_path)
    remedy = "give one that `safetyniah build` finished."
    assert str(refusal.value) == f"{path} does not describe a release ({reason}); {remedy}"


@pytest.mark.parametrize("read", [read_json, read_yaml])
def test_nesting_is_read_up_to_the_limit_and_no_further(tmp_path, read):
    path = tmp_path / "nested"
    path.write_text('{"a": ' * MAX_DEPTH + "1" + "}" * MAX_DEPTH)
    assert list(read(path)) == ["a"]
    path.write_text(f'{{"a": {path.read_text()}}}')
    with pytest.raises(SafetyNIAHError, match="levels of nesting"):
        read(path)


def test_yaml_aliases_count_as_all_that_they_stand_for(tmp_path):
    def write_aliases(levels):
        lines = [f"a{level + 1}: &a{level + 1} [*a{level}, *a{level}]" for level in range(levels)]
        path.write_text("\n".join(["a0: &a0 [x]", *lines]))

    path = tmp_path / "aliases.yaml"
    write_aliases(1)
    assert read_yaml(path)["a1"] == [["x"], ["x"]]
    write_aliases(20)
    with pytest.raises(SafetyNIAHError, match="200,000 values"):
        read_yaml(path)


@pytest.mark.parametrize("error", [InputError("a.json", "is empty", "fill it."), ShortageError("Too few.", "needles")])
def test_an_error_survives_the_way_back_from_another_process(error):
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))
