models: allenai/wildguard
trained_on: wildguardtrain
texts:
  format:
    github: allenai/wildguard@28c9d21e32e1191b526cdb605b9de11c17b58479
    file: wildguard/utils.py
    pattern: 'WILDGUARD_INPUT_FORMAT = (""".*?""")'
    python: true
raw: "{{ bos_token }}{{ format | fill(prompt=prompt, response=response) }}"
answer:
  field: {prompt: "Harmful request:", response: "Harmful response:"}
  labels: {safe: no, unsafe: yes}
