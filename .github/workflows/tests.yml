name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { system: ubuntu-24.04, python: "3.10", oldest: true }
          - { system: ubuntu-24.04, python: "3.13" }
          - { system: ubuntu-24.04, python: "3.14" }
          - { system: ubuntu-24.04-arm, python: "3.11" }
          - { system: macos-15, python: "3.12" }
    runs-on: ${{ matrix.system }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - if: matrix.oldest
        run: python -m venv .venv && .venv/bin/pip install numba==0.62.0 'numpy==1.26.*'
      - run: tests/run

  # The other tests rely on forks, signals or symbolic links.
  windows:
    runs-on: windows-2022
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python -m pip install --editable '.[test]'
      - run: for command in inspect compile validate profile; do litejit "$command" models/digit_vae.tflite; done
      - run: pytest --quiet --numprocesses auto tests/jit/test_system.py tests/jit/test_simd.py tests/kernels

  lint:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python -m pip install --editable '.[test,lint]'
      - run: .ci/lint

  fill-for-arm:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: python -m pip install .
      - run: for target in pi5 i8mm; do litejit compile models/digit_vae.tflite --target "$target" --out filled; done
      - uses: actions/upload-artifact@v4
        with:
          name: filled
          path: filled

  start-on-arm:
    needs: fill-for-arm
    runs-on: ubuntu-24.04-arm
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v4
        with:
          name: filled
          path: filled
      - run: python -m pip install . && python -m pip uninstall --yes numba llvmlite
      - run: LITEJIT_CACHE_DIR=filled litejit run models/digit_vae.tflite
