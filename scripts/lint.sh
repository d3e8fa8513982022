#!/usr/bin/env bash
# Runs every linter but clang-tidy, which the Makefile runs file by file.
set -euo pipefail

files() { git ls-files -z --cached --others --exclude-standard "$@"; }

python=$(scripts/python-env.sh lint)
scripts/check-includes.sh
files '*.c' '*.h' '*.cu' | xargs -0 clang-format --dry-run --Werror
files '*.sh' '*.bash' .ci/run | xargs -0 shellcheck
"$python/ruff" check --quiet .
"$python/ruff" format --quiet --diff .
files '*.py' ':!tests' | xargs -0 "$python/mypy" --no-error-summary
# PyTorch is not installed beside the linters, so its classes have no types here.
"$python/mypy" --no-error-summary --strict --allow-subclassing-any python/sheaf
echo "The linters found nothing."
