"""Write api.md from the docstrings: `python docs/make_api.py`. A test fails while the page is out of date."""

import ast
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import mpidooco
from mpidooco import estimators, testing
from mpidooco.algorithms.base import Mix

PAGE = Path(__file__).with_name("api.md")
HEAD = """# API reference

Made from the docstrings by `docs/make_api.py`; the tests run their examples.
[In your own code](library.md) introduces these names, and `mpidooco run --help` lists the settings.
[The glossary](glossary.md) has the letters in the shapes.
"""
SECTIONS = {
    "Runs": "run resume load_run Run evaluate Evaluation report compare Comparison",
    "Models": "predict load_model Model coefficients saved_predictions",
    "One learner in your program": "Learner",
    "Your own algorithm": "Algorithm Blocked Setup Feedback Mix State Draws BaseLearner",
    "Your own loss or domain": "Loss Domain",
    "Your own problem": (
        "FunctionProblem ConstrainedProblem CoupledProblem AggregativeProblem Game Problem Request RoundData"
    ),
    "Errors": "InputError RunError",
}
MODULES = {"For scikit-learn": estimators, "Checks of your own parts": testing}


def page() -> str:
    public = {name: getattr(mpidooco, name) for name in mpidooco.__all__} | {"Mix": Mix}
    sections = {
        title: {name: public.pop(name) for name in names.split()} for title, names in SECTIONS.items()
    }
    if public:
        raise SystemExit(f"give these names a section: {', '.join(public)}")
    for title, module in MODULES.items():
        own = {k: v for k, v in vars(module).items() if getattr(v, "__module__", None) == module.__name__}
        prefix = module.__name__.removeprefix("mpidooco.")
        sections[title] = {f"{prefix}.{k}": v for k, v in own.items() if not k.startswith("_")}
    parts = [HEAD.rstrip()]
    for title, entries in sections.items():
        parts.append(f"## {title}")
        for name, thing in entries.items():
            parts += entry(name, thing)
    return "\n\n".join(parts) + "\n"


def entry(name: str, thing: Any) -> Iterator[str]:
    source = inspect.getsource(thing)
    node: Any = ast.parse(source).body[0]
    yield f"### {name}"
    body = node.body if isinstance(node, ast.ClassDef) else []
    made_by = next((part for part in body if getattr(part, "name", "") == "__init__"), node)
    if isinstance(made_by, ast.FunctionDef):
        yield f"`{name}({arguments(made_by)})`"
    if bases := [
        base.__name__ for base in getattr(thing, "__bases__", ()) if base.__name__ in mpidooco.__all__
    ]:
        yield f"A subclass of [{bases[0]}](#{bases[0].lower()})."
    yield markdown(ast.get_docstring(node) or "")
    if listed := "\n".join(members(body, source.splitlines())):
        yield listed


def members(body: list[ast.stmt], lines: list[str]) -> Iterator[str]:
    """The public methods that have a docstring, and the attributes, with their comments."""
    for part in body:
        if isinstance(part, ast.FunctionDef) and (words := ast.get_docstring(part)):
            is_property = any("property" in ast.unparse(decorator) for decorator in part.decorator_list)
            name = part.name if is_property else f"{part.name}({arguments(part)})"
        elif isinstance(part, ast.AnnAssign):
            name = ast.unparse(part.target)
            above = re.search(r"(^ *#: .*\n)*\Z", "".join(f"{x}\n" for x in lines[: part.lineno - 1]), re.M)
            words = re.sub(" *#: ", "", above[0]) or lines[part.lineno - 1].partition("  # ")[2]
        else:
            continue
        if not name.startswith("_") or name.startswith("__call__"):
            yield f"- `{name}`" + re.sub(r"\n(?=.)", "\n  ", f": {markdown(words)}" if words else "")


def arguments(function: ast.FunctionDef) -> str:
    for argument in ast.walk(function.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    return re.sub(r"^(self|cls)(, /)?(, |$)", "", ast.unparse(function.args))


def markdown(text: str) -> str:
    text = re.sub(r":\w+:`", "`", text.strip()).replace("``", "`")
    return re.sub(r"^>>> .*(\n.+)*", "```pycon\n\\g<0>\n```", text, flags=re.M)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
