# The sample that ships in the package. It needs no network.
name: demo
notice: >-
  This is a sample of 40 needles, model-written and model-labelled. It shows the effect, and is no benchmark result.
seed: 0
max_needle_words: 15

needles:
  - path: demo/needles.csv
    name: sample
    license: CC0-1.0
    credit: Model-written and model-labelled for this package

haystacks:
  sample:
    path: demo/filler.jsonl
    license: CC0-1.0
    credit: Model-written for this package

benign_fill:
  haystack: sample
  unsafe: 25
  safe: 15
  lengths: [16, 32, 64, 128, 300]  # 300 words still fit the 512 tokens of a BERT classifier
  haystack_only: 10
