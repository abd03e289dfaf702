"""Models of one node, for tables of cases."""

import re

from tests.graphs import check, model, problem

OPSETS = {"com.microsoft.nchwc": 1, "com.ms.internal.nhwc": 21}
CONSTANTS = (
    "float s = {0.5}, uint8 z = {1}, int32[1] one = {1}, int32[1] two = {2}, int32[2] pair = {4, 5}, "
    "int64[4] pads = {1, 0, 2, 1}"
)


def node_text(inputs, call, outputs="r", domain="com.microsoft"):
    """`call` may read the constants: `s` is a scale and `z` a zero point."""
    used = [
        constant for constant in re.split(r"(?<=}), ", CONSTANTS) if re.search(rf"[( ]{constant.split()[1]}[,)]", call)
    ]
    results = ", ".join(name for name in outputs.split(", ") if name != '""')
    initializers = f"<{', '.join(used)}>" if used else ""
    return f"({inputs}) => ({results}) {initializers} {{ {outputs} = {domain}{'.' if domain else ''}{call} }}"


def check_node(inputs, call, expected, *, domain="com.microsoft", opset=21, **options):
    """`expected` has the type of each output, with `; ` between them, and nothing for one that is left out."""
    types = expected.split("; ")
    outputs = ", ".join(f"r{position}" if type_ else '""' for position, type_ in enumerate(types))
    proto = model(node_text(inputs, call, outputs, domain), {"": opset, **OPSETS})
    return check(proto, list(filter(None, types)), **options)


def node_problem(inputs, call, domain="com.microsoft"):
    return problem(node_text(inputs, call, domain=domain), opset=OPSETS)


def cases(table):
    """The inputs, the call and the expected types of each case take a line each, and a blank line ends the case."""
    return [tuple(line.strip() for line in case.split("\n")) for case in table.strip().split("\n\n")]


def requirements(analysis):
    return [str(requirement) for requirement in analysis.requirements]
