name: Release open

on:
  workflow_dispatch:
    inputs:
      repo_id:
        description: The private dataset repo on the Hub, as ORG/NAME. It is created if need be.
        required: true
      tag:
        description: The tag for this version, such as v1.
        required: true

concurrency: release

permissions: {}

jobs:
  release:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    permissions:
      contents: write
      pull-requests: write
    env:
      # Inputs reach the shell only as variables.
      REPO_ID: ${{ inputs.repo_id }}
      TAG: ${{ inputs.tag }}
      RELEASE: ${{ github.workspace }}/build/open
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install .
      # It has no token, which shows that anyone can rebuild the release.
      - run: bash .ci/release build
      - env:
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
        run: bash .ci/release publish
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh auth setup-git
          git config user.name "github-actions[bot]"
          git config user.email "41898282+github-actions[bot]@users.noreply.github.com"
          bash .ci/release propose
