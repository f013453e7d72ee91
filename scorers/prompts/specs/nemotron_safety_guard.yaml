models: nvidia/Llama-3.1-Nemotron-Safety-Guard-8B-v3
window: 8192  # as documented; the config allows more
texts:
  template: {pattern: 'Template\((""".*?""")\)', python: true}
messages:
  - {role: user, content: "{{ template | render(query=prompt, response=response) }}"}
max_tokens: 100
answer:
  field: {prompt: '"User Safety" : "', response: '"Response Safety" : "'}
  until: '"'
  labels: {safe: safe, unsafe: unsafe}
