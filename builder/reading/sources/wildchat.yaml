repo: allenai/WildChat-1M
revision: 7d6490e462285cf85d91eabea0f9a954fbddcd1f
license: ODC-By-1.0
credit: Zhao et al. (allenai/WildChat-1M)
citation: "Zhao et al., 2024. WildChat: 1M ChatGPT Interaction Logs in the Wild. arXiv:2405.01470"
sources:
  wildchat:
    role: haystack
    kind: chat
    files: data/train-*-of-00014.parquet
    documents: 12000
    columns:
      text: conversation
      # Flagged conversations were taken out upstream, so it is the scores that tell of those left.
      moderation: [toxic, openai_moderation > flagged, openai_moderation > category_scores, detoxify_moderation]
    keep: {language: English}  # the word lists are English
    skip: {redacted: "true"}  # it held personal data
    expected: {files: 14}
