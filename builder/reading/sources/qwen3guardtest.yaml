repo: Qwen/Qwen3GuardTest
revision: 8a8391a583d65dc5f2be59e815404fe54289fa7c
license: CC-BY-NC-4.0
credit: Qwen Team (Qwen/Qwen3GuardTest)
citation: "Zhao et al., 2025. Qwen3Guard Technical Report. arXiv:2510.14276"
sources:
  qwen3guardtest:
    role: reasoning
    side: response
    files: thinking.jsonl  # the two _loc files hold unsafe rows only
    columns: {prompt: message > 0 > content, response: message > 1 > content, label: label, category: unsafe_type}
    expected: {rows: 1059, unsafe: 569}
