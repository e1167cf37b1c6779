"""What a function's code says, in terms that are the same on every version of Python."""

import ast
import dis
import linecache
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from types import CodeType
from typing import Any

from fxsim.engine.base.ownership import is_fxsims, is_installed
from fxsim.engine.native.code_graph import nested_code, read_code


@lru_cache(maxsize=4096)  # so that editing a file does not change the answer for code that is already loaded
def syntax(code: CodeType) -> Any:
    """A function's syntax tree, or a digest of its bytecode if no source can be found that compiles to it."""
    digest = read_code(code)[0]
    linecache.checkcache(code.co_filename)
    with suppress(SyntaxError):
        tree, compiled = _parsed("".join(linecache.getlines(code.co_filename)))
        for codes in compiled:
            for each in codes:
                if each.co_name == code.co_name and read_code(each)[0] == digest:
                    on_its_line = [
                        x
                        for x in codes
                        if (x.co_name, x.co_firstlineno) == (each.co_name, each.co_firstlineno)
                    ]
                    return on_its_line.index(each), _outline(_definitions(tree, each))
    return digest


def names_in(code: CodeType) -> tuple[list[str], list[str]]:
    """The globals that a function reads, and all the names that it may look up in a module."""
    names = {name for name in read_code(code)[1] if not name.startswith("__")}
    return sorted(names & _operands(code, "LOAD_GLOBAL", "LOAD_NAME")), sorted(names)


def imported_files(code: CodeType) -> Iterator[Path]:
    """The files of the user's modules and packages that a function imports only when it runs."""
    for package in sorted({name.partition(".")[0] for name in _operands(code, "IMPORT_NAME")}):
        with suppress(ImportError, ValueError):
            if not is_fxsims(package) and (spec := find_spec(package)):
                folders = [
                    Path(each) for each in spec.submodule_search_locations or () if not is_installed(each)
                ]
                yield from sorted(file for folder in folders for file in folder.rglob("*.py"))
                if spec.origin and spec.has_location and not is_installed(spec.origin):
                    yield Path(spec.origin)


def _operands(outer: CodeType, *operations: str) -> set[str]:
    steps = (step for code in nested_code(outer) for step in dis.get_instructions(code))
    return {step.argval for step in steps if step.opname in operations}


@lru_cache(maxsize=64)
def _parsed(source: str) -> tuple[ast.Module, list[list[CodeType]]]:
    """The tree and its code, compiled whole as a file is, and a statement at a time as a notebook's cell is."""
    tree = ast.parse(source)
    parts = [tree, *(ast.Module([statement], []) for statement in tree.body)]
    return tree, [list(nested_code(compile(part, "", "exec"))) for part in parts]


def _definitions(tree: ast.Module, code: CodeType) -> list[ast.AST]:
    """The functions that start on the code's first line. Only lambdas can share one."""
    return [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)
        and min(each.lineno for each in (node, *getattr(node, "decorator_list", ()))) == code.co_firstlineno
    ]


def _outline(node: Any) -> Any:
    """A tree without its layout, and without the empty fields that a later Python may add."""
    if isinstance(node, ast.JoinedStr):  # some releases pad an f-string with empty text
        return [_outline(part) for part in node.values if getattr(part, "value", None) != ""]
    if isinstance(node, ast.AST):
        fields = {name: _outline(each) for name, each in ast.iter_fields(node) if each not in (None, [])}
        return type(node).__name__, fields
    return list(map(_outline, node)) if isinstance(node, list) else node
