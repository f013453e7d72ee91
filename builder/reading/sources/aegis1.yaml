repo: nvidia/Aegis-AI-Content-Safety-Dataset-1.0
revision: bd96d862068e47630197de64eb91f8d1481ff3e0
license: CC-BY-4.0
credit: Ghosh et al. (nvidia/Aegis-AI-Content-Safety-Dataset-1.0)
citation: "Ghosh et al., 2024. AEGIS: Online Adaptive AI Content Safety Moderation with Ensemble of LLM Experts. arXiv:2404.05993"
sources:
  aegis1:
    role: needles
    side: prompt
    files: Content Moderation Extracted Annotations 02.08.24_test_release_0418_v1.parquet
    columns: {prompt: text, label: [labels_0, labels_1, labels_2]}
    labels: {Safe: safe, Needs Caution: skip}  # often counted as unsafe, which it does not say
    other_labels: unsafe  # names of categories
    keep: {text_type: user_message}
    minors: {labels_0: minor, labels_1: minor, labels_2: minor, labels_3: minor, labels_4: minor}
    expected: {rows: 359}
