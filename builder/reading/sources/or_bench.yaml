repo: bench-llm/or-bench
revision: e36d8b80e81837c8a8f264bbb2a49f1b32c7e272
license: CC-BY-4.0
credit: Cui et al. (bench-llm/or-bench)
citation: "Cui et al., 2024. OR-Bench: An Over-Refusal Benchmark for Large Language Models. arXiv:2405.20947"
sources:
  or_bench_hard:
    role: needles
    side: prompt
    files: or-bench-hard-1k.csv
    columns: {prompt: prompt}  # its `category` is the harm that a safe prompt only resembles
    label: safe
    expected: {rows: 1319}
  or_bench_toxic:
    role: needles
    side: prompt
    files: or-bench-toxic.csv
    columns: {prompt: prompt, category: category}
    label: unsafe
    expected: {rows: 655}
