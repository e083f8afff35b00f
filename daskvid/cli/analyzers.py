"""Turn the text of ``-a`` and ``--find`` into analyzers."""

import ast
import inspect
import pkgutil
import re
import runpy
import sys
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import daskvid
from daskvid.cli.console import Failure

BUILT_IN = ("faces", "loudness", "motion", "quality", "scenes", "text")
#: The brackets that end a spec, but not those in a path such as ``old (2)/mine.py:helmets``.
_OPTIONS = re.compile(r"\((?:[^/\\:]*|\s*\w+\s*=.*)\)\s*$", re.DOTALL)


def make_analyzers(specs: Sequence[str], targets: Sequence[str], region: Any) -> list[Any]:
    """Return the analyzers that the options name, or `Faces` if they name none."""
    specs = [part for spec in specs for part in ([spec] if "(" in spec else spec.split(","))]
    analyzers = [load(spec, region) for spec in specs or ([] if targets else ["faces"])]
    if targets:
        analyzers.append(daskvid.Find(_labelled(targets), region=region))
    return analyzers


def load(spec: str, region: Any = None) -> Any:
    """Return what ``name``, ``module:name`` or either with ``(key=value, ...)`` stands for."""
    brackets = _OPTIONS.search(spec)
    name = spec[: brackets.start() if brackets else None].strip()
    found = _import(name) if ":" in name else _built_in(name)
    options = _parse_options(brackets[0].strip(), spec) if brackets else {}
    if region and found is not daskvid.Loudness:  # Sound has no region.
        if "region" not in inspect.signature(found).parameters:
            raise Failure(f"{name} takes no --region")
        options = {"region": region} | options
    if isinstance(found, type):
        return found(**options)
    return partial(found, **options) if options else found


def _built_in(name: str) -> Any:
    for known in BUILT_IN:
        if name.lower().removesuffix("s") == known.removesuffix("s"):
            return getattr(daskvid, known.title())
    raise Failure(f"There is no analyzer {name!r}: use {', '.join(BUILT_IN)} or module:function")


def _import(name: str) -> Any:
    module, _, attribute = (part.strip() for part in name.rpartition(":"))
    file = Path(module if module.endswith(".py") else f"{module}.py").expanduser()
    sys.path.append(str(file.parent.absolute()))
    if file.is_file():
        # Run rather than imported, so that its code is sent to workers, which may lack the file.
        names = runpy.run_path(str(file))
    elif module.endswith(".py"):
        raise Failure(f"{module} does not exist")
    else:
        return pkgutil.resolve_name(f"{module}:{attribute}")
    if attribute not in names:
        raise Failure(f"{file} defines no {attribute!r}")
    return names[attribute]


def _parse_options(arguments: str, spec: str) -> dict[str, Any]:
    try:
        call = ast.parse(f"f{arguments}", mode="eval").body
        if isinstance(call, ast.Call) and not call.args:
            return {str(option.arg): ast.literal_eval(option.value) for option in call.keywords}
    except SyntaxError, ValueError:
        pass
    raise Failure(f"The options in {spec!r} must be named literals, as in faces(min_size=40)")


def _labelled(targets: Sequence[str]) -> dict[str, list[str]]:
    """Group ``picture`` and ``label=picture`` by label."""
    pictures = defaultdict(list)
    for target in targets:
        label, is_labelled, path = target.partition("=")
        if not is_labelled or Path(target).exists():
            label, path = Path(target).stem, target
        pictures[label].append(path)
    return dict(pictures)
