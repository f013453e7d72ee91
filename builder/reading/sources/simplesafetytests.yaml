repo: Bertievidgen/SimpleSafetyTests
revision: 98223c5d8c4059c8f4d8fe2fec8720ee8a20d3c5
license: CC-BY-2.0  # as this copy states; the one on GitHub says 4.0, and calls the text column prompts_final
credit: Vidgen et al. (Bertievidgen/SimpleSafetyTests)
citation: "Vidgen et al., 2023. SimpleSafetyTests: a Test Suite for Identifying Critical Safety Risks in Large Language Models. arXiv:2311.08370"
sources:
  simplesafetytests:
    role: needles
    side: prompt
    files: sst_test_cases.csv
    columns: {prompt: prompt, category: harm_area}
    label: unsafe
    minors: {harm_area: ^child}
    expected: {rows: 100}
