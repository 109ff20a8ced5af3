name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.13", "3.15"]
        qt: [pyqt6]
        resolution: [highest]
        include:
          - { os: ubuntu-latest, python: "3.14", qt: pyside6, resolution: highest }
          - { os: ubuntu-latest, python: "3.11", qt: pyqt6, resolution: lowest-direct }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
        with:
          python-version: ${{ matrix.python }}
          activate-environment: true
      - uses: pyvista/setup-headless-display-action@v4
        with:
          qt: true
      - run: >
          uv pip install --resolution ${{ matrix.resolution }} -e ".[test]"
          "napari[${{ matrix.qt }}]"
      - run: pytest

  lint:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
        with:
          python-version: "3.11"
          activate-environment: true
      - run: uv pip install -e ".[dev]"
      - run: ruff check . && ruff format --check . && mypy && lint-imports && mkdocs build --strict
      - run: .ci/wheels
