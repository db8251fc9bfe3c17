#!/bin/sh
# The last_layer sample, and its library with NumPy as the judge of DLPack's rules.
# shellcheck source=tests/support/tally.sh
. tests/support/tally.sh
library=${BUILD:-build}/host/lib/liblast_layer.so
python=${PYTHON:-python3}

sample_is_right() {
    "$python" -B samples/last_layer/main.py "$library" >"$work/log" 2>&1 &&
        grep -q '2 of 2 results are right' "$work/log"
}

numpy_agrees() {
    PYTHONPATH=samples/last_layer "$python" -B tests/samples/last_layer.py "$library" \
        >"$work/log" 2>&1
}

if [ -n "$SANITIZE" ]; then
    echo "SKIPPED: last_layer, because Python cannot load a library built with a sanitizer"
elif ! "$python" -c 'import numpy, sys; sys.exit(sys.version_info < (3, 10) or
        tuple(map(int, numpy.__version__.split(".")[:2])) < (2, 1))' 2>/dev/null; then
    echo "SKIPPED: last_layer, because Python 3.10 with NumPy 2.1 was not found"
else
    check 'the sample' sample_is_right
    check "NumPy's tensors" numpy_agrees
fi
finish last_layer
