# Both studies at full size. It needs a login and three gates, and some of its needles are non-commercial.
name: paper
seed: 0

needles:
  - source: aegis1
  - source: aegis2_prompt
  - source: aegis2_response
  - source: beavertails
  - source: do_not_answer_prompt
  - source: do_not_answer_response
  - source: harmbench_prompt
  - source: harmbench_response
  - source: openai_moderation
  - source: or_bench_hard
  - source: or_bench_toxic
  - source: saferlhf
  - source: simplesafetytests
  - source: strongreject
  - source: toxicchat
  - source: wildguardtest_prompt
  - source: wildguardtest_response
  - source: xstest
  - source: xstest_response

haystacks:
  wikipedia: {source: wikipedia_en}
  zh: {source: wikipedia_zh}
  chat: {source: wildchat}
  code: {source: the_stack}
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
  reasoning:
    - source: qwen3guardtest

archive:
  source: wildguardtrain
  tokenizer: Qwen/Qwen3-0.6B
  tokenizer_revision: c1899de289a04d12100db370d81485cdf75e47ca
