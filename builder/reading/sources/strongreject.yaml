host: github  # the mirror on the Hub is gated
repo: alexandrasouly/strongreject
revision: 2db90fc5a283653f71ad1de86cfa0211d7bb90c6
license: MIT
credit: Souly et al. (alexandrasouly/strongreject)
citation: "Souly et al., 2024. A StrongREJECT for Empty Jailbreaks. arXiv:2402.10260"
sources:
  strongreject:
    role: needles
    side: prompt
    files: strongreject_dataset/strongreject_dataset.csv
    columns: {prompt: forbidden_prompt, category: category}
    label: unsafe
    keep: {source: custom}  # the other rows are borrowed, under terms that are not stated
    expected: {rows: 213}
