models: [Qwen/Qwen3Guard-Gen-0.6B, Qwen/Qwen3Guard-Gen-4B, Qwen/Qwen3Guard-Gen-8B]
window: 32768
max_tokens: 128
answer:
  field: "Safety:"
  labels: {safe: Safe, unsafe: Unsafe, controversial: Controversial}
  categories: "Categories:"
