"""Gives CuPy's kernels lines that a report can show, and CuPy the `hipcc` that it asks for.

CuPy pastes the script's strings into a source of its own, and compiles that under the name of a
file that is gone at once. So `#line` directives are added. Those before the script's strings lead
to the Python file, and the others to a copy of the source that is kept.

The runtime builds the kernels with checks. CuPy's cache keeps them apart from plain ones by itself,
since its keys hold the code that the compiler makes of an empty kernel.
"""

from __future__ import annotations

import ast
import functools
import hashlib
import linecache
import os
import shutil
import sys
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

_KERNEL_CLASSES = ("RawKernel", "RawModule", "ElementwiseKernel", "ReductionKernel")

# A line from 1, and a column from 0.
_Place = tuple[int, int]


@dataclass(frozen=True)
class Literal:
    """A string in a Python file."""

    text: str
    file: str
    # Where each line of the text has its first word, unless an escape hides that.
    places: tuple[_Place | None, ...]


def provide_hipcc(_cupy: ModuleType) -> None:
    """CuPy asks `hipcc` for its include folders, and takes the folder above for ROCm's."""
    if shutil.which("hipcc") is None:
        folder = Path(__file__).parents[1] / "stand-in-rocm" / "bin"
        os.environ["PATH"] = f"{os.environ.get('PATH', os.defpath)}{os.pathsep}{folder}"


def add_lines(compiler: ModuleType) -> None:
    """Call it with `cupy.cuda.compiler`. If that changes, reports only lose their source lines."""
    compile_module = getattr(compiler, "_compile_module_with_cache", None)
    if compile_module is None or not compiler.runtime.is_hip:
        return

    @functools.wraps(compile_module)
    def compile_with_lines(source: str, options: tuple[str, ...] = (), **keywords: Any) -> Any:
        # An installed hipcc builds these, and the emulator checks them as binaries.
        if keywords.get("backend") == "nvcc":
            options = ("-gline-tables-only", *options)
        # A script that has directives of its own knows better.
        if "#line" not in source:
            source = with_lines(source, _keep(source), _literals_of_program())
        return compile_module(source, options, **keywords)

    vars(compiler)["_compile_module_with_cache"] = compile_with_lines


def with_lines(source: str, copy: str, literals: Iterable[Literal]) -> str:
    """Leads each line of `source` to the literal that it came from, or else to the file `copy`."""
    lines = source.split("\n")
    places = [(copy, number, -1) for number in range(1, len(lines) + 1)]
    found = {it for it in literals if source.count(it.text) == 1}
    # The longest comes last and wins, since one literal may be part of another.
    for literal in sorted(found, key=lambda it: len(it.text)):
        if sum(other.text == literal.text for other in found) > 1:
            continue
        first = source.count("\n", 0, source.index(literal.text))
        for number, (text, place) in enumerate(
            zip(literal.text.split("\n"), literal.places), first
        ):
            # CuPy adds a semicolon. If a line has more, the likeness may be chance.
            if place is not None and lines[number].strip().rstrip("; ") == text.strip().rstrip(
                "; "
            ):
                places[number] = (literal.file, *place)

    result, expected, can_break = [], None, _places_for_directives(lines)
    for text, (file, line, indent), is_free in zip(lines, places, can_break):
        if is_free and (file, line) != expected:
            name = file.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
            result.append(f'#line {line} "{name}"')
            expected = (file, line)
        result.append(" " * indent + text.lstrip() if is_free and indent >= 0 else text)
        expected = expected and (expected[0], expected[1] + 1)
    return "\n".join(result)


def _places_for_directives(lines: list[str]) -> Iterator[bool]:
    """For each line, whether it begins outside any comment, raw string or continued line."""
    is_in_comment = is_continued = has_raw_string = False
    for line in lines:
        yield not (is_in_comment or is_continued or has_raw_string)
        if "/*" in line or "*/" in line:
            is_in_comment = line.rfind("/*") > line.rfind("*/")
        is_continued = line.rstrip().endswith("\\")
        has_raw_string |= 'R"' in line


def _keep(source: str) -> str:
    """The name of a lasting file that has this text, as far as one can be written."""
    cache = os.environ.get("CUPY_CACHE_DIR") or os.path.expanduser("~/.cupy/kernel_cache")
    text = source.encode(errors="replace")
    path = Path(cache, "hipsan", f"{hashlib.sha256(text).hexdigest()[:16]}.cu").absolute()
    try:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
                file.write(text)
            os.replace(file.name, path)
    except OSError:
        pass
    return str(path)


def _literals_of_program() -> Iterator[Literal]:
    """Those of the modules that have imported CuPy or its kernels, or that are calling."""
    namespaces = [vars(it) for it in list(sys.modules.values()) if type(it) is ModuleType]
    namespaces = [it for it in namespaces if _has_cupy(it)]
    frame: Any = sys._getframe()
    while frame is not None:
        namespaces.append(frame.f_globals)
        frame = frame.f_back
    is_ours = ("cupy", "cupyx", "hipsan")
    files = {
        it.get("__file__")
        for it in namespaces
        if str(it.get("__name__")).partition(".")[0] not in is_ours
    }
    for file in files:
        if isinstance(file, str):
            yield from literals_in(os.path.abspath(file))


def _has_cupy(namespace: dict[str, Any]) -> bool:
    return any(name in namespace for name in ("cupy", "cp", "xp", *_KERNEL_CLASSES))


@functools.cache
def literals_in(file: str) -> list[Literal]:
    """The strings in a file that look like code."""
    lines = linecache.getlines(file)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse("".join(lines))
    except (SyntaxError, ValueError):
        return []
    literals = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            text = node.value
            if any(sign in text for sign in "=;(") and len(text.strip()) > 4:
                literals.append(Literal(text, file, _places(text, node, lines)))
    return literals


def _places(text: str, node: ast.expr, lines: list[str]) -> tuple[_Place | None, ...]:
    """Looks for each line of a string's value in its spelling, which may have escapes."""
    places: list[_Place | None] = []
    line, column = node.lineno, node.col_offset
    for part in text.split("\n"):
        place = None
        wanted = part.strip().encode(errors="replace")
        for number in range(line, (node.end_lineno or line) + 1) if wanted else ():
            at = lines[number - 1].encode().find(wanted, column if number == line else 0)
            if at >= 0:
                place, line, column = (number, at), number, at + len(wanted)
                break
        places.append(place)
    return tuple(places)
