"""Runs the README's program without a GPU, with a stand-in for cupy.RawKernel."""

import functools
import re
import sys
import types

import devsym
from test_docs import EXAMPLES, ROOT


def test_the_program_prints_what_it_says(host, capsys, monkeypatch):
    def raw_kernel(source, name):
        def launch(grid, block, arguments):
            runner = f"""extern "C" void run(Table *table) {{
                for (threadIdx.x = 0; threadIdx.x < {block[0]}; threadIdx.x++) {name}(table);
            }}"""
            assert grid == (1,)
            host.launch(
                f"static struct {{ int x; }} threadIdx;\n{source}\n{runner}", *arguments
            )

        return launch

    monkeypatch.setitem(
        sys.modules, "cupy", types.SimpleNamespace(RawKernel=raw_kernel)
    )
    monkeypatch.setattr(
        devsym, "to_device", functools.partial(devsym.to_device, backend="host")
    )
    (program,) = (match[1] for match in EXAMPLES[ROOT / "README.md"])
    exec(program, {"__name__": "__main__"})  # noqa: S102
    assert capsys.readouterr().out.splitlines() == re.findall("# prints: (.*)", program)
