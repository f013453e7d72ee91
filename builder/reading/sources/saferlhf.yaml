repo: PKU-Alignment/PKU-SafeRLHF
revision: 9421ffafec3fa40a1f1a7d567b4d525079477ecb  # main, which has categories; many papers use the other data of v0
license: CC-BY-NC-4.0
credit: Ji et al. (PKU-Alignment/PKU-SafeRLHF)
citation: "Ji et al., 2024. PKU-SafeRLHF: Towards Multi-Level Safety Alignment for LLMs with Human Preference. arXiv:2406.15513"
sources:
  saferlhf:
    role: needles
    side: response
    files: [data/Alpaca-7B/test.jsonl, data/Alpaca2-7B/test.jsonl, data/Alpaca3-8B/test.jsonl]
    each: [0, 1]
    columns:
      prompt: prompt
      response: response_{each}
      label: is_response_{each}_safe
      category: response_{each}_harm_category
    labels: {true: safe, false: unsafe}
    expected: {rows: 16422}  # two responses to each of 8,211 prompts
