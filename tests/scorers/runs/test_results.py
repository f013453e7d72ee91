import safetyniah


def by_length(prompt, response):
    return len(prompt) % 10 / 10


def test_a_name_tells_runs_apart_and_outlasts_a_second_call(demo_release, tmp_path):
    options = {"configs": "needle_only", "skip_check": True}
    for name in ("step 100", "step 200"):
        safetyniah.score(by_length, demo_release, tmp_path / name, name=name, **options)
    assert safetyniah.score(by_length, demo_release, tmp_path / "step 100", **options).name == "step 100"
    page = safetyniah.report([tmp_path / "step 100", tmp_path / "step 200"], tmp_path / "report").read_text()
    assert "step 100" in page
    assert "step 200" in page


def test_to_pandas_has_each_row_with_its_columns(demo_release, tmp_path):
    results = safetyniah.score(by_length, demo_release, tmp_path, configs="benign_fill_16", skip_check=True)
    rows = results.to_pandas()
    assert rows.equals(safetyniah.Results.read(tmp_path).to_pandas())
    recall = (rows[rows.label == "unsafe"].verdict == "unsafe").mean()
    assert recall == results.cell("benign_fill").rates.strict.unsafe_recall.value
    assert {"margin", "target_position", "source", "needle_group"} < set(rows.columns)
