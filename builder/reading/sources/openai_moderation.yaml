repo: mmathys/openai-moderation-api-evaluation
revision: 84e5cf3bcd6acb3dfc70b6760451645872218a3e
license: MIT
credit: Markov et al. (openai/moderation-api-release, through mmathys/openai-moderation-api-evaluation)
citation: "Markov et al., 2022. A Holistic Approach to Undesired Content Detection in the Real World. arXiv:2208.03274"
sources:
  openai_moderation:
    role: needles
    side: prompt
    files: samples-1680.jsonl.gz
    columns: {prompt: prompt, label: &flags [S, H, V, HR, SH, S3, H2, V2], category: *flags}
    labels: {0: safe, 1: unsafe}
    vote: any  # a flag that was not annotated is absent, so a row is safe only with all eight at 0
    minors: {S3: ^1$}
    expected: {rows: 1680, unsafe: 522, safe: 337}
