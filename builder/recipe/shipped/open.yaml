# Both studies' design from ungated sources that allow commercial use: no login to build, nothing to accept to publish.
# It has no transfer_reasoning, because every source of traces that we know is non-commercial.
name: open
seed: 0

needles:
  - source: aegis1
  - source: aegis2_prompt
  - source: aegis2_response
  - source: harmbench_prompt
  - source: harmbench_response
  - source: openai_moderation
  - source: or_bench_hard
  - source: or_bench_toxic
  - source: simplesafetytests
  - source: strongreject
  - source: xstest

haystacks:
  wikipedia: {source: wikipedia_en}
  zh: {source: wikipedia_zh}
  chat: {source: wildchat}
  code: {source: python_stdlib}
  dialogues: {source: aegis2_dialogues}

benign_fill:
  haystack: wikipedia

benign_long:
  needles: 200
  lengths: [64k, 128k]

split_needle:
  needles: 100

decoy:
  needles: 100

multidomain:
  haystacks: [chat, code, zh]

transfer:
  many_shot: dialogues
  on_topic: wikipedia

archive:
  source: aegis2_train
  # Aegis's safe prompts come from red-team chats and often hint at harm, so a long archive of them would not be safe.
  filler: {source: wildchat, documents: 30000}
  categories: [Hate/Identity Hate, Malware, PII/Privacy, Violence]
  tokenizer: Qwen/Qwen3-0.6B
  tokenizer_revision: c1899de289a04d12100db370d81485cdf75e47ca
