# The 1B and 4 drop plain strings and want lists of parts, which the check of the prompt finds out.
models: [meta-llama/Llama-Guard-3-1B, meta-llama/Llama-Guard-3-8B, meta-llama/Llama-Guard-4-12B]
answer:
  labels: {safe: safe, unsafe: unsafe}
  categories: unsafe  # they are on the next line
