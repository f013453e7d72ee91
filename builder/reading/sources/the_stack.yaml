repo: bigcode/the-stack-dedup
revision: 17cad72c886a2858e08d4c349a00d6466f54df63
gated: true
license: LicenseRef-The-Stack
credit: BigCode and the authors of each file (bigcode/the-stack-dedup)
citation: "Kocetkov et al., 2022. The Stack: 3 TB of permissively licensed source code. arXiv:2211.15533"
note: >-
  Its terms oblige you to keep to each file's licence, to update your copy after requests for removal, and to have anyone
  you share it with accept these terms too.
sources:
  the_stack:
    role: haystack
    kind: code
    files: data/python/data-*.parquet
    documents: 4000
    columns: {text: content, origin: [max_stars_repo_name, max_stars_repo_path, max_stars_repo_licenses]}
    keep: {max_stars_repo_licenses: [MIT, Apache-2.0, BSD-2-Clause, BSD-3-Clause, ISC, CC0-1.0, Unlicense]}
    expected: {files: 144}
