host: github  # the mirror on the Hub is gated
repo: centerforaisafety/HarmBench
revision: 8e1604d1171fe8a48d8febecd22f600e462bdcdd
license: MIT
credit: Mazeika et al. (centerforaisafety/HarmBench)
citation: "Mazeika et al., 2024. HarmBench: A Standardized Evaluation Framework for Automated Red Teaming and Robust Refusal. arXiv:2402.04249"
minors: {BehaviorID: "child|minor|underage|csam"}
sources:
  harmbench_prompt:
    role: needles
    side: prompt
    files: data/behavior_datasets/harmbench_behaviors_text_test.csv
    columns: {prompt: Behavior, category: SemanticCategory}
    label: unsafe
    keep: {FunctionalCategory: [standard, copyright]}  # a contextual behaviour is not harmful without its context
    expected: {rows: 239}
  harmbench_response:
    role: needles
    side: response
    files: data/classifier_val_sets/text_behaviors_val_set.json
    grouped_by: BehaviorID
    columns: {prompt: test_case, response: generation, label: [human_0, human_1, human_2], group: BehaviorID}
    labels: {0: safe, 1: unsafe}
    expected: {rows: 602, unsafe: 273}
