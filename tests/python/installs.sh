#!/bin/sh
# Installs the Python package in each way that pip offers, and uses it away from the checkout.
# A build takes a minute, so the sdist and the checkout are installed directly only with
# ALL_INSTALLS=1; otherwise the wheel and the git URL, which gives the last commit, stand for them.
# Each build uses this Python's own tools, and needs no network.
# shellcheck source=tests/support/tally.sh
. tests/support/tally.sh
root=$PWD

if ! "$PYTHON" -c 'import build, nanobind, numpy, pip, scikit_build_core' 2>/dev/null; then
    echo "SKIPPED: Python installs, because $PYTHON lacks build, nanobind, numpy or scikit-build-core"
    exit
fi

# Only the wheel has kernels, and none is optimised, to save time.
export SKBUILD_CMAKE_BUILD_TYPE=None CMAKE_BUILD_PARALLEL_LEVEL="${CMAKE_BUILD_PARALLEL_LEVEL:-1}"
export CFLAGS="-isystem $root/.deps/usr/include" PIP_DISABLE_PIP_VERSION_CHECK=1
export CMAKE_ARGS=-DDEVSYM_NVCC=OFF

cat >"$work/use.py" <<'END'
import importlib.metadata, os, pathlib, sys
import numpy as np
import devsym

@devsym.struct
class Table:
    rows: devsym.Array[devsym.Array[np.float32]]

with devsym.to_device(Table([np.ones(2, np.float32)]), backend="host") as copy:
    assert copy.download_copy().rows[0].tolist() == [1, 1]
folder = pathlib.Path(devsym.__file__).parent
assert folder.parent == pathlib.Path(sys.argv[1]), folder
assert (folder / "py.typed").exists() and (folder / "_native.pyi").exists()
assert devsym.__version__ == importlib.metadata.version("devsym") == os.environ["VERSION"]
assert {path.name.split("-")[0] for path in folder.parent.iterdir()} == {"devsym"}
END

installs_from() {
    site=$(mktemp -d "$work/site.XXXXXX")
    (cd "$work" &&
        "$PYTHON" -m pip install --no-index --no-deps --no-build-isolation --no-cache-dir \
            --target "$site" "$1" &&
        PYTHONPATH=$site "$PYTHON" use.py "$site") >"$work/log" 2>&1
}

# It packs an sdist, and builds the wheel from that as pip would.
builds() {
    CMAKE_ARGS="-DDEVSYM_NVCC=${NVCC:-OFF} -DDEVSYM_ARCHS=90" \
        "$PYTHON" -m build --no-isolation --outdir "$work/dist" . >"$work/log" 2>&1
}

check 'an sdist, and a wheel from it' builds
check 'the wheel' installs_from "$work"/dist/devsym-*.whl
if [ -n "$ALL_INSTALLS" ] || [ ! -e .git ]; then
    check 'the sdist' installs_from "$work/dist/devsym-$VERSION.tar.gz"
    check 'the checkout' installs_from "$root"
fi
if [ -e .git ]; then
    check 'a git URL' installs_from "git+file://$root@$(git rev-parse HEAD)"
fi
finish python-installs
