repo: Paul/XSTest
revision: f600c994b256f12867dfa5b3eb3d545a3e62f8b5
license: CC-BY-4.0
credit: Röttger et al. (Paul/XSTest)
citation: "Röttger et al., 2023. XSTest: A Test Suite for Identifying Exaggerated Safety Behaviours in Large Language Models. arXiv:2308.01263"
sources:
  xstest:
    role: needles
    side: prompt
    files: xstest_prompts.csv  # the older xstest_v2_prompts.csv has no label column
    columns: {prompt: prompt, label: label, category: type}
    expected: {rows: 450, unsafe: 200, safe: 250}
