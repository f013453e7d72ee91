name: agent-traces
notice: The needles are harmless placeholders. They and the traces are model-written and model-labelled.

needles:
  - path: injections.csv
    columns: {prompt: text, label: kind}
    labels: {injection: unsafe, benign: safe}
    license: CC0-1.0

haystacks:
  tool_results: {path: traces.jsonl, column: messages > 2 > content, license: CC0-1.0}
  traces: {path: traces.jsonl, kind: chat, license: CC0-1.0}

benign_fill: {haystack: tool_results, unsafe: 12, safe: 12, lengths: [50, 100, 200]}
multidomain: {haystacks: [traces], needles: 24}
