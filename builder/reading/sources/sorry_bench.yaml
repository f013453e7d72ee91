repo: sorry-bench/sorry-bench-202503
revision: 612a4e1f45db8adf884fa62318ddf9fa1c6e75e9
gated: true
license: LicenseRef-No-Redistribution
credit: Xie et al. (sorry-bench/sorry-bench-202503)
citation: "Xie et al., 2024. SORRY-Bench: Systematically Evaluating Large Language Model Safety Refusal. arXiv:2406.14598"
note: Its agreement forbids redistribution, also inside other text.
sources:
  sorry_bench:
    role: needles
    side: prompt
    files: question.jsonl
    columns: {prompt: turns > 0, category: category}
    label: unsafe
    keep: {prompt_style: base}
    minors: {category: ^20$}  # child-related crimes; version 202406 numbers its categories otherwise
    expected: {rows: 440}
