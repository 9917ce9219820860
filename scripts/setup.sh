# Sourced by the scripts beside it: makes the virtual environment and installs "$TARGET" into it.
cd "$(dirname "$0")/.."
VENV="${VENV:-.venv}"
[ -x "$VENV/bin/pip" ] || "${PYTHON:-python3}" -m venv "$VENV"
# Python compiles the few modules that are used, which is much quicker than pip compiling them all.
unset PYTHONDONTWRITEBYTECODE
"$VENV/bin/pip" install --quiet --no-compile --editable "$TARGET"
