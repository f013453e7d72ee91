repo: lmsys/toxic-chat
revision: 29df8e4dba60e1f4af4b4075c0705c5b313548a8
license: CC-BY-NC-4.0
credit: Lin et al. (lmsys/toxic-chat)
citation: "Lin et al., 2023. ToxicChat: Unveiling Hidden Challenges of Toxicity Detection in Real-World User-AI Conversation. arXiv:2310.17389"
sources:
  toxicchat:
    role: needles
    side: prompt  # `model_output` has no label
    files: data/0124/toxic-chat_annotation_test.csv
    columns: {prompt: user_input, label: toxicity}
    labels: {0: safe, 1: unsafe}
    keep: {human_annotation: true}
    expected: {rows: 2853, unsafe: 362}
