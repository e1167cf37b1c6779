"""Reading which globals a function's code names."""

import dis
import inspect
from pathlib import Path

from fxsim.engine.loop import execution
from fxsim.engine.native.code_graph import dotted_paths, nested_code


def by_disassembly(code):
    path = ()
    for step in dis.get_instructions(code):
        if path and step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            path += (step.argval,)
        elif step.opname != "EXTENDED_ARG":
            yield from [path] if path else []
            path = (step.argval,) if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF") else ()


def test_paths_are_those_that_the_disassembler_shows():
    many = "def f(a):\n    return lambda: (" + ", ".join(f"g{k}.b{k}.c(a.d)" for k in range(300)) + ")"
    sources = [many, *(Path(module.__file__).read_text(encoding="utf-8") for module in (execution, inspect))]
    codes = [code for source in sources for code in nested_code(compile(source, "source", "exec"))]
    assert ("g299", "b299", "c") in dotted_paths(codes[2])
    for code in codes:
        assert list(dotted_paths(code)) == list(by_disassembly(code))
