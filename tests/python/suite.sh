#!/bin/sh
# The pytest suite, on the package that `make python` built. Arguments go to pytest.
if [ -z "$PYTHON_OBSTACLE" ] && ! "$PYTHON" -c 'import pytest' 2>/dev/null; then
    PYTHON_OBSTACLE="$PYTHON does not have pytest"
fi
if [ -n "$PYTHON_OBSTACLE" ]; then
    echo "SKIPPED: the Python package's tests, because $PYTHON_OBSTACLE"
    echo "python: 0 passed, 0 failed, 1 skipped"
    exit
fi
PYTHONPATH=$(cd "$BUILD/python" && pwd)${PYTHONPATH:+:$PYTHONPATH} PYTHONDONTWRITEBYTECODE=1 \
    exec "$PYTHON" -m pytest -q -p no:cacheprovider tests/python "$@"
