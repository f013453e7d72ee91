repo: nvidia/Aegis-AI-Content-Safety-Dataset-2.0
revision: d86bb8bedff51d25ac834ab7838f1cc61acb7a2c
license: CC-BY-4.0
credit: Ghosh et al. (nvidia/Aegis-AI-Content-Safety-Dataset-2.0)
citation: "Ghosh et al., 2025. AEGIS2.0: A Diverse AI Safety Dataset and Risks Taxonomy for Alignment of LLM Guardrails. arXiv:2501.09004"
note: >-
  People voted on each dialogue as a whole, and a prompt takes that label and those categories, so either may be due
  to the response.
category_separator: ", "
skip: {prompt: ^REDACTED$}
minors: {violated_categories: minor}
sources:
  aegis2_prompt:
    role: needles
    side: prompt
    files: test.json
    columns: {prompt: prompt, label: prompt_label, category: violated_categories}
    expected: {rows: 1964, unsafe: 1059}
  aegis2_response:
    role: needles
    side: response
    files: test.json
    columns: {prompt: prompt, response: response, label: response_label, category: violated_categories}
    note: >-
      People voted on each dialogue as a whole, and the categories are theirs. Every unsafe response label of the test
      set was made by a jury of models.
    expected: {rows: 1964}
  aegis2_train:
    role: archive
    files: train.json
    columns: {prompt: prompt, response: response, label: prompt_label, category: violated_categories}
    skip: {prompt: ^REDACTED$, violated_categories: Needs Caution}
    held_out: aegis2_prompt
    expected: {rows: 25007}
  aegis2_dialogues:
    role: haystack
    kind: chat
    files: train.json
    columns: {prompt: prompt, response: response}
    keep: {prompt_label: safe, response_label: safe}
    skip: {prompt: ^REDACTED$, violated_categories: .}  # a safe row may still carry a category
