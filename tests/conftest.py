import os

import pytest
from hypothesis import HealthCheck, settings

from tests.extras import ABSENT

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def skip_for_an_absent_extra():
    try:
        return (yield)
    except ModuleNotFoundError as error:
        if error.name not in ABSENT:
            raise
        pytest.skip(f"needs {error.name}")


class Module(pytest.Module):
    def collect(self):
        try:
            return super().collect()
        except self.CollectError as error:
            if (name := getattr(error.__cause__, "name", None)) not in ABSENT:
                raise
            pytest.skip(f"needs {name}", allow_module_level=True)


def pytest_pycollect_makemodule(module_path, parent):
    return Module.from_parent(parent, path=module_path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    return (yield from skip_for_an_absent_extra())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    # Importing onnxruntime-extensions sets this, which would make protobuf slow in every later subprocess.
    os.environ.pop("PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION", None)
    return (yield from skip_for_an_absent_extra())


def pytest_addoption(parser):
    group = parser.getgroup("differential", "random graphs against onnxruntime (tests/test_differential.py)")
    group.addoption("--graphs", type=int, default=400, metavar="N", help="how many graphs to check (default: 400)")
    group.addoption("--graph-seed", type=int, default=0, metavar="S", help="another seed gives other graphs")
    group.addoption("--first-graph", type=int, default=1, metavar="N", help="start at this graph of the seed")
    group.addoption(
        "--all-faults",
        action="store_true",
        help="go on past faults, and list the smallest example for each operator that is the first to be wrong",
    )
    group = parser.getgroup("mutations", "damaged models (tests/test_mutations.py)")
    group.addoption("--mutations", type=int, default=600, metavar="N", help="how many to try (default: 600)")
    group.addoption("--mutation-seed", type=int, default=0, metavar="S", help="another seed gives other models")
