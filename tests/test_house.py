"""The package's shape: one name for one class, docstrings, and no import circle."""

import ast
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

import vrcli

ROOT = Path(vrcli.__file__).parent
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


@pytest.fixture(scope="module")
def package():
    """Each module's syntax tree, by its dotted name. A folder's is `NAME.__init__`."""
    return {
        ".".join(path.relative_to(ROOT.parent).with_suffix("").parts): ast.parse(path.read_bytes())
        for path in sorted(ROOT.rglob("*.py"))
    }


def shared_names(modules):
    homes = defaultdict(list)
    for module, tree in modules.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef):
                homes[node.name.lstrip("_")].append(module)
    return [f"{name}: {', '.join(each)}" for name, each in homes.items() if len(each) > 1]


def undocumented(modules):
    """The public classes, functions and methods that have no docstring, nor one to inherit."""
    trees = modules.values()
    classes = {n.name: n for tree in trees for n in tree.body if isinstance(n, ast.ClassDef)}

    def inherits(owner, name):
        bases = (ast.unparse(base).partition("[")[0].rpartition(".")[2] for base in owner.bases)
        return any(
            inherits(base, name) or name in [getattr(each, "name", "") for each in base.body]
            for base in map(classes.get, bases)
            if base and base is not owner
        )

    def public(body):
        nodes = (node for node in body if isinstance(node, (ast.ClassDef, *FUNCTIONS)))
        return [node for node in nodes if not node.name.startswith("_")]

    def accessor(node):
        """A property is read as a field is, and an overload is described by its implementation."""
        marks = map(ast.unparse, node.decorator_list)
        return any(mark.endswith(("property", "setter", "overload")) for mark in marks)

    missing = []
    for module, tree in modules.items():
        for node in public(tree.body):
            if not (ast.get_docstring(node) or accessor(node)):
                missing.append(f"{module}.{node.name}")
            for method in public(node.body) if isinstance(node, ast.ClassDef) else ():
                if not (
                    ast.get_docstring(method) or accessor(method) or inherits(node, method.name)
                ):
                    missing.append(f"{module}.{node.name}.{method.name}")
    return missing


def circle(modules):
    """One ring of modules that import each other, even in a function, for types or by name."""
    known = {name.removesuffix(".__init__"): name for name in modules}
    graph = defaultdict(set)
    for module, tree in modules.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                graph[module] |= {known.get(alias.name) for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                above = module.split(".")[: -node.level] if node.level else []
                base = ".".join([*above, *filter(None, [node.module])])
                wanted = (f"{base}.{alias.name}" for alias in node.names)
                graph[module] |= {known.get(name, known.get(base)) for name in wanted}
            elif isinstance(node, ast.Constant):
                graph[module].add(known.get(node.value) if "." in str(node.value) else None)
        graph[module] -= {None, module}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1][::-1]
    return []


def test_no_two_classes_share_a_name(package):
    assert shared_names(package) == []


def test_every_public_class_and_function_has_a_docstring(package):
    assert undocumented(package) == []


def test_no_modules_import_each_other_in_a_circle(package):
    assert circle(package) == []


def test_each_rule_catches_a_breach():
    modules = {
        "p.a": ast.parse('from p import b\nclass Step:\n "A."\n def run(self): ...'),
        "p.b": ast.parse("class _Step: ...\ndef go():\n from .a import Step"),
    }
    assert shared_names(modules) == ["Step: p.a, p.b"]
    assert undocumented(modules) == ["p.a.Step.run", "p.b.go"]
    assert set(circle(modules)) == {"p.a", "p.b"}
    modules["p.b"] = ast.parse('import_module("p.a").go()')
    assert set(circle(modules)) == {"p.a", "p.b"}
