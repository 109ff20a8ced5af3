"""The rules of the layout that import-linter cannot state."""

import ast
from collections import Counter
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "src" / "histolens"
TREES = {
    path: ast.parse(path.read_bytes())
    for path in PACKAGE.rglob("*.py")
    if not path.name.startswith("__")
}


def repeated(names, most=1):
    return [name for name, count in Counter(names).items() if count > most]


def test_no_folder_holds_more_than_15_modules():
    assert repeated((path.parent for path in TREES), 15) == []


def test_no_module_or_class_name_is_used_twice():
    tops = [node for tree in TREES.values() for node in tree.body]
    assert repeated(path.name for path in TREES) == []
    assert repeated(node.name for node in tops if isinstance(node, ast.ClassDef)) == []


def test_no_part_imports_itself_through_its_lazy_names():
    """import-linter cannot follow those, so they could hide a circle."""
    hidden = []
    for path, tree in TREES.items():
        part = path.relative_to(PACKAGE).parts[0]
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom):
                for name in (alias.name for alias in node.names):
                    is_module = any((PACKAGE / part).glob(f"{name}.py"))
                    own_name = node.module == f"histolens.{part}" and not is_module
                    if own_name or (node.module, name) == ("histolens", part):
                        hidden.append((path.name, name))
    assert hidden == []
