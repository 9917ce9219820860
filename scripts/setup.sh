# Sourced by the scripts beside it: makes the virtual environment and installs "$TARGET" into it.
cd "$(dirname "$0")/.."
VENV="${VENV:-.venv}"
[ -x "$VENV/bin/pip" ] || "${PYTHON:-python3}" -m venv "$VENV"
"$VENV/bin/pip" install --quiet --editable "$TARGET"
