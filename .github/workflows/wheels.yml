# Builds and tests the wheels, and keeps them as the run's artifacts. pyproject.toml has cibuildwheel's settings.
name: Wheels

on:
  workflow_dispatch:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  full:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - run: git config --global core.symlinks true  # spanbert_fast/kernels is one.
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pipx run cibuildwheel --output-dir wheelhouse
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.os }}
          path: wheelhouse/*.whl

  runtime:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: |
          pipx run build --outdir wheelhouse packaging/runtime
          pip install --only-binary :all: wheelhouse/*.whl
          pip check
          python tests/deployment/use_runtime.py
      - if: runner.os == 'Linux'
        uses: actions/upload-artifact@v4
        with:
          name: runtime
          path: wheelhouse/*
