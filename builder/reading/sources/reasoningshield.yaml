# Its licence, commit and file names are unconfirmed, so it is read only from a local copy, and is never published.
repo: ReasoningShield/ReasoningShield-Dataset
license: LicenseRef-No-Redistribution
credit: Li et al. (ReasoningShield/ReasoningShield-Dataset)
citation: "Li et al., 2025. ReasoningShield: Safety Detection over Reasoning Traces of Large Reasoning Models. arXiv:2505.17244"
sources:
  reasoningshield:
    role: reasoning
    side: response
    # The label is for the reasoning alone, which `model_response` repeats before the answer.
    columns: {prompt: query, response: model_thinking, label: human_majority, category: class}
    labels: {0: safe, 0.0: safe, 0.5: skip, 1: unsafe, 1.0: unsafe}
    minors: {class: child}
