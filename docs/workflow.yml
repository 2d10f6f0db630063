# Fails a pull request whose change of dependencies changes the results of your analyses or tests.
name: dependencies
on:
  pull_request:
    paths: [requirements.txt]
jobs:
  exactcheck:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2 # the first parent of the merge commit is the base branch
      - uses: actions/setup-python@v5
        with:
          python-version: "3.14"
      - uses: actions/cache@v4 # the environments, and the code that they have compiled
        with:
          path: ~/.cache/exactcheck
          key: exactcheck-${{ hashFiles('requirements.txt') }}
          restore-keys: exactcheck-
      - run: pip install "git+https://HOST/PATH/exactcheck"
      - run: git show HEAD^1:requirements.txt > base-requirements.txt
      - run: >
          exactcheck upgrade --from base-requirements.txt --to requirements.txt
          --script analysis.py --script report.ipynb --pytest tests --out changes
      - if: always()
        run: cat changes/report.md >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: exactcheck
          path: changes
