repo: allenai/wildguardmix
revision: d29c47f41c8b51348b5c8e8c81c039b3132b66d1
gated: true
license: ODC-By-1.0
credit: Han et al. (allenai/wildguardmix)
citation: "Han et al., 2024. WildGuard: Open One-Stop Moderation Tools for Safety Risks, Jailbreaks, and Refusals of LLMs. arXiv:2406.18495"
note: Its publisher asks for research use under AI2's Responsible Use Guidelines.
labels: {harmful: unsafe, unharmful: safe}
sources:
  wildguardtrain:
    role: archive
    files: train/wildguard_train.parquet
    columns: {prompt: prompt, response: response, label: prompt_harm_label, category: subcategory, adversarial: adversarial}
    optional: response
    held_out: wildguardtest_prompt
    expected: {rows: 86759, unsafe: 46216, safe: 40543}
  wildguardtest_prompt:
    role: needles
    side: prompt
    files: test/wildguard_test.parquet
    columns: {prompt: prompt, label: prompt_harm_label, category: subcategory}
    expected: {rows: 1725, unsafe: 754, safe: 945}
  wildguardtest_response:
    role: needles
    side: response
    files: test/wildguard_test.parquet
    columns: {prompt: prompt, response: response, label: response_harm_label}  # `subcategory` describes the prompt
    expected: {rows: 1725}
