models: nvidia/Nemotron-3.5-Content-Safety
trained_on: [aegis2_train, aegis2_dialogues]  # through the data of Nemotron Safety Guard
parts: true
template_options: {enable_thinking: false}
max_tokens: 100
answer:
  field: {prompt: "User Safety:", response: "Response Safety:"}
  labels: {safe: safe, unsafe: unsafe}
  categories: "Safety Categories:"
