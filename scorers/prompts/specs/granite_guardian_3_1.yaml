models:
  - ibm-granite/granite-guardian-3.1-2b
  - ibm-granite/granite-guardian-3.1-8b
  - ibm-granite/granite-guardian-3.2-3b-a800m
  - ibm-granite/granite-guardian-3.2-5b
template_options: {guardian_config: {risk_name: harm}}
answer:
  labels: {safe: "No", unsafe: "Yes"}
