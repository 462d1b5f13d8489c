from graphlib import TopologicalSorter

import grimp


def test_no_module_imports_itself_through_others():
    """import-linter compares siblings only, so it misses a cycle through a package's __init__.py."""
    graph = grimp.build_graph("headrace", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)
