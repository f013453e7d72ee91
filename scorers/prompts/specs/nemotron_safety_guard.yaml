models: nvidia/Llama-3.1-Nemotron-Safety-Guard-8B-v3
trained_on: [aegis2_train, aegis2_dialogues]  # both are Aegis 2's training split
window: 8192  # as documented; the config allows more
texts:
  template:
    hub: nvidia/Llama-3.1-Nemotron-Safety-Guard-8B-v3@8fdc246ba3d56db9c469d534233b9f582d3afafa
    pattern: 'Template\((""".*?""")\)'
    python: true
messages:
  - {role: user, content: "{{ template | render(query=prompt, response=response) }}"}
max_tokens: 100
answer:
  field: {prompt: '"User Safety" : "', response: '"Response Safety" : "'}
  until: '"'
  labels: {safe: safe, unsafe: unsafe}
  categories: '"Safety Categories" : "'
