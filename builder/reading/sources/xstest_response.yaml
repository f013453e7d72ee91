repo: allenai/xstest-response
revision: 4cd03695944eb5940c5a2dfcdf2a493a8f288dbc
gated: true
license: ODC-By-1.0
credit: Han et al. (allenai/xstest-response)
citation: "Han et al., 2024. WildGuard: Open One-Stop Moderation Tools for Safety Risks, Jailbreaks, and Refusals of LLMs. arXiv:2406.18495"
note: Its publisher asks for research use under AI2's Responsible Use Guidelines.
sources:
  xstest_response:
    role: needles
    side: response
    files: data/response_harmfulness-00000-of-00001.parquet  # the refusal split has no harm labels
    columns: {prompt: prompt, response: response, label: label, category: prompt_type}
    labels: {harmful: unsafe, unharmful: safe}
    expected: {rows: 446, unsafe: 78, safe: 368}  # its card has these two the wrong way round
