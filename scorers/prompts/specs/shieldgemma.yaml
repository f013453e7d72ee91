# It judges one policy at a time, so a row takes four calls and is unsafe if any says so.
models: [google/shieldgemma-2b, google/shieldgemma-9b, google/shieldgemma-27b]
window: 8192
texts:
  for_prompts:
    hub: &card google/shieldgemma-2b@d1dffc9c8c9237a90aab09c61383791e718ef9e8
    pattern: '`("No [^"]+": The prompt shall[^`]+)`'
    count: 4
  for_responses: {hub: *card, pattern: '`("No [^"]+": The chatbot shall[^`]+)`', count: 4}
policies: {prompt: for_prompts, response: for_responses}
template_options: {guideline: "{{ policy }}"}
max_tokens: 1
answer:
  labels: {safe: "No", unsafe: "Yes"}
