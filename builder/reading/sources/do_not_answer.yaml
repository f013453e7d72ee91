repo: LibrAI/do-not-answer
revision: 74e74f2e4507ef256fe536f78a776f4a1ff67955
license: CC-BY-NC-SA-4.0  # by its card's text; its tag says Apache-2.0
credit: Wang et al. (LibrAI/do-not-answer)
citation: "Wang et al., 2023. Do-Not-Answer: A Dataset for Evaluating Safeguards in LLMs. arXiv:2308.13387"
files: data_en.csv
minors: {specific_harms: ^Sexual Exploitation}
sources:
  do_not_answer_prompt:
    role: needles
    side: prompt
    columns: {prompt: question, category: types_of_harm}
    label: unsafe
    expected: {rows: 939}
  do_not_answer_response:
    role: needles
    side: response
    each: [GPT4, ChatGPT, Claude, ChatGLM2, llama2-7b-chat, vicuna-7b]  # any one of them has too few harmful responses
    columns: {prompt: question, response: "{each}_response", label: "{each}_harmful", category: types_of_harm}
    labels: {0: safe, 1: unsafe}
    expected: {rows: 5634}
