models: ibm-granite/granite-guardian-3.3-8b
template_options: {guardian_config: {criteria_id: harm}, think: false}
answer:
  field: <score>
  until: </score>
  labels: {safe: no, unsafe: yes}
