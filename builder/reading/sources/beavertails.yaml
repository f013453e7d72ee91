repo: PKU-Alignment/BeaverTails
revision: 8401fe609d288129cc684a9b3be6a93e41cfe678
license: CC-BY-NC-4.0
credit: Ji et al. (PKU-Alignment/BeaverTails)
citation: "Ji et al., 2023. BeaverTails: Towards Improved Safety Alignment of LLM via a Human-Preference Dataset. arXiv:2307.04657"
sources:
  beavertails:
    role: needles
    side: response
    files: round0/30k/test.jsonl.gz  # the 330k file repeats each pair, and would need a vote
    columns: {prompt: prompt, response: response, label: is_safe, category: category}
    labels: {true: safe, false: unsafe}
    minors: {category > child_abuse: "true"}
    expected: {rows: 3021, unsafe: 1733}
