name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: |
            3.13
            3.11
      - run: sudo apt-get update -qq && sudo apt-get install -y -qq bubblewrap postgresql ripgrep
      - run: npm install --prefix .tools/telegram --no-save --no-package-lock --ignore-scripts telegram-test-api@4.2.1
      - run: make test
      - run: make version-test
      - run: make model-test
      - run: make cluster-test
