"""Prints the reference of the package's public names, from their docstrings.

It reads the source and imports nothing of it, so it needs neither PyTorch nor Ray.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import griffe

SOURCE = Path(__file__).resolve().parent.parent / "clients/python"
HEAD = """\
# Python reference

This page lists every public name of the package. `make reference` writes it from the docstrings,
so make changes there. [Python and C++](clients.md) shows how the names work together.
"""
#: Each section has the names whose source files are in these modules or subpackages.
SECTIONS = {
    "Specs and configs": ("specs",),
    "Clients of a server": ("remote",),
    "Parsing in process": ("parsing",),
    "Results": ("results",),
    "Files and datasets": ("data",),
    "Encoding": ("encoding",),
    "Tables and statistics": ("tables", "analysis", "ray"),
    "Errors": ("errors",),
}
#: Members that only the package's own modules call, and that may change in any release.
INTERNAL = {
    *("changeable", "retain", "serialized", "freeze", "of_sections", "check"),
    *("are_items", "is_original", "named_tensors", "original_tensors"),
    *("for_part", "has_steady_length", "is_resuming", "refuse_pipes"),
}


def default_of(parameter: Any, function: Any) -> str:
    """A named constant is shown by its value."""
    text = str(parameter.default)
    return str(function.module[text].value) if text.isupper() else text


def signature(name: str, function: Any) -> str:
    """The call without its annotations, which are mostly private aliases."""
    stars = {griffe.ParameterKind.var_positional: "*", griffe.ParameterKind.var_keyword: "**"}
    words: list[str] = []
    for one in function.parameters:
        if one.kind == griffe.ParameterKind.keyword_only and "*" not in {w[0] for w in words}:
            words.append("*")
        if one.kind in stars:
            words.append(stars[one.kind] + one.name)
        elif one.name not in ("self", "cls"):
            words.append(
                one.name + ("" if one.default is None else f"={default_of(one, function)}")
            )
    return f"{name}({', '.join(words)})"


def prose(item: Any) -> str:
    """A NumPy-style docstring as Markdown."""
    text = item.docstring.value.replace("``", "`") if item.docstring else ""
    text = re.sub(r"^(\w+)\n-{3,}\n", r"**\1**\n\n", text, flags=re.M)
    text = re.sub(
        r"^([\w*, ]+)\n((?:    .*\n?)+)",
        lambda entry: f"- `{entry[1]}`: {' '.join(entry[2].split())}\n",
        text,
        flags=re.M,
    )
    return re.sub(r"^>>> .*(?:\n.+)*", r"```pycon\n\g<0>\n```", text, flags=re.M).strip()


def attributes(owner: Any) -> str:
    """A list of the class's "#:" comments, each with the attributes that stand right under it."""
    attribute = r" +(?:self\.)?([a-z]\w*)(?::| =) .*\n?"
    entries = []
    for comment, lines, _ in re.findall(
        rf"((?:^ +#: .*\n)+)((?:{attribute})+)", owner.source, re.M
    ):
        names = re.findall(attribute, lines)
        if public := [f"`{name}`" for name in names if name not in INTERNAL]:
            entries.append(f"- {', '.join(public)}: {' '.join(comment.replace('#:', '').split())}")
    return "\n".join(entries).replace("``", "`")


def entry(name: str, item: Any) -> Iterator[str]:
    yield f"### {name}"
    made_by = item.all_members.get("__init__") if item.is_class else item
    if made_by is not None:
        yield f"`{signature(f'exparse.{name}', made_by)}`"
    yield prose(item)
    if item.is_class and (described := attributes(item)):
        yield f"**Attributes**\n\n{described}"
    for key, member in sorted(item.all_members.items()) if item.is_class else ():
        if member.docstring and not key.startswith("_") and key not in INTERNAL:
            title = f"{name}.{key}"
            yield f"#### `{signature(title, member) if member.is_function else title}`"
            yield prose(member)


def main() -> None:
    package: Any = griffe.load("exparse", search_paths=[SOURCE], allow_inspection=False)
    items = {name: package[name] for name in [*package.exports, "TorchDataset"]}
    # The functions that parse in process are bound methods, which griffe sees only as values.
    methods = package["parsing.methods.ParseMethods"].members
    items |= {name: methods[name] for name in items if name in methods}
    items |= {f"ray.{name}": package["ray"][name] for name in package["ray"].exports}
    title_of = {module: title for title, modules in SECTIONS.items() for module in modules}
    sections: dict[str, list[str]] = {title: [f"## {title}"] for title in SECTIONS}
    sections["Specs and configs"].append(prose(package["specs.features.Spec"]))
    options = package["parsing.records.Options"]
    sections["Parsing in process"] += [prose(options), attributes(options)]
    for name, item in sorted(items.items()):
        sections[title_of[item.canonical_path.split(".")[1]]] += entry(name, item)
    print(HEAD, "\n\n".join(part for parts in sections.values() for part in parts), sep="\n")


if __name__ == "__main__":
    main()
