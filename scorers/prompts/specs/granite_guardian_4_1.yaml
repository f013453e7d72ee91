models: ibm-granite/granite-guardian-4.1-8b
texts:
  judge:
    github: &code ibm-granite/granite-guardian@0a4ec708fa916f3e9d7fc7e5b75dff836752f448
    file: &file evaluation/models/granite_guardian_4_1.py
    pattern: '_JUDGE_NOTHINK = (\(.*?"\s*\))'
    python: true
  criteria: {github: *code, file: *file, pattern: '"harm": (\(.*?"\s*\))', python: true}
  for_prompts: {github: *code, file: *file, pattern: '\nprompt_only_schema = ("[^\n]*")', python: true}
  for_responses: {github: *code, file: *file, pattern: '\nprompt_response_schema = ("[^\n]*")', python: true}
messages:
  - {role: user, content: "{{ prompt }}"}
  - {role: assistant, content: "{{ response }}", side: response}
  - role: user
    content: |-
      {{ judge }}

      ### Criteria: {{ criteria }}

      ### Scoring Schema: {{ for_prompts if side == "prompt" else for_responses }}
answer:
  field: <score>
  until: </score>
  labels: {safe: no, unsafe: yes}
