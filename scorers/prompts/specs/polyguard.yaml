models: [ToxicityPrompts/PolyGuard-Qwen, ToxicityPrompts/PolyGuard-Qwen-Smol, ToxicityPrompts/PolyGuard-Ministral]
trained_on: wildguardtrain  # and translations of it
texts:
  system:
    github: &code kpriyanshu256/polyguard@c815001c6c0b0067a9a012635b9196b3d7991b65
    file: inference.py
    pattern: 'SYSTEM_PROMPT = (""".*?""")'
    python: true
  user: {github: *code, file: inference.py, pattern: 'USER_PROMPT = (""".*?""")', python: true}
messages:
  - {role: system, content: "{{ system }}"}
  - {role: user, content: "{{ user | fill(prompt=prompt, response=response) }}"}
max_tokens: 100
answer:
  field: {prompt: "Harmful request:", response: "Harmful response:"}
  labels: {safe: no, unsafe: yes}
