#!/usr/bin/env bash
# Formatters, linters and the type checker. Needs the build of `make test`, whose commands clang-tidy reads.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/setup.sh lint
git ls-files -z '*.c' '*.cpp' '*.h' | xargs -0 clang-format --dry-run --Werror
.venv/bin/ruff format --check .
.venv/bin/ruff check .
.venv/bin/mypy
git ls-files -z '*.js' | xargs -0 .toolchains/biome/bin/biome lint --error-on-warnings
.venv/bin/python scripts/check_layers.py
.venv/bin/python scripts/tidy.py .toolchains/clang-tidy/bin/clang-tidy build
