"""Times shapeutils beside other shape inference tools, and checks each one's answers against real runs."""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import mean, median

from benchmarks.accuracy import score_tools
from benchmarks.contenders import TOOLS, Infer, first_call
from benchmarks.measure import Failed, Summary, isolated, positive, print_header, print_rows
from benchmarks.models import write_defaults

BASE = "onnx"


@dataclass
class Result:
    """One tool on one model. `exact` is None if the model was not run."""

    seconds: float = 0
    cold_seconds: float = 0
    error: str = ""
    exact: float | None = None
    wrong: int = 0


@dataclass
class Case:
    group: str
    name: str
    results: dict[str, Result] = field(default_factory=dict)
    not_run: str = ""


def find_models(folders: Sequence[Path]) -> Iterator[tuple[Case, Path]]:
    """A model's group is the sub-folder that holds it, unless that folder is the model's own."""
    for folder in folders:
        paths = sorted(p for p in folder.rglob("*") if p.suffix in (".onnx", ".onnxtxt") and p.is_file())
        for path in paths:
            parts = path.relative_to(folder).parts
            grouped = len(parts) > (2 if path.stem == "model" else 1)
            yield Case(parts[0] if grouped else folder.resolve().name, "/".join(parts)), path


def measure(
    case: Case, path: Path, tools: Mapping[str, Callable[[], Infer]], repeat: int, timeout: float, check: bool = True
) -> Case:
    answers = dict.fromkeys(tools, b"")
    for tool, load in tools.items():
        try:
            cold, answer = isolated(first_call, load, path, False, check, timeout=timeout)
            best = min(isolated(first_call, load, path, True, timeout=timeout)[0] for _ in range(repeat))
            case.results[tool], answers[tool] = Result(best, cold), answer
        except Failed as failure:
            case.results[tool] = Result(error=str(failure))
    try:
        for tool, score in isolated(score_tools, path, answers).items() if check else ():
            case.results[tool].exact, case.results[tool].wrong = score
    except Failed as failure:
        case.not_run = str(failure)
    return case


def summarize(cases: Sequence[Case], tool: str) -> Summary:
    results = [case.results[tool] for case in cases]
    pairs = [(own, base) for own, case in zip(results, cases) if not (own.error or (base := case.results[BASE]).error)]
    shares = [result.exact for result in results if result.exact is not None]
    return Summary(
        models=len(results),
        failed=sum(bool(result.error) for result in results),
        seconds=sum(result.seconds for result in results),
        ratio=sum(a.seconds for a, _ in pairs) / sum(b.seconds for _, b in pairs) if pairs else None,
        cold_ratio=sum(a.cold_seconds for a, _ in pairs) / sum(b.cold_seconds for _, b in pairs) if pairs else None,
        median_ratio=median(a.seconds / b.seconds for a, b in pairs) if pairs else None,
        run=len(shares),
        exact=mean(shares) if shares else None,
        wrong=sum(result.wrong > 0 for result in results),
    )


def print_report(cases: Sequence[Case]) -> None:
    groups = {case.group: [other for other in cases if other.group == case.group] for case in cases}
    print_header(
        "Models", "Tool", "CPU (ms)", "Time / onnx", "With registry", "Median", "Exact", "Wrong models", "No answer"
    )
    for group, members in [*groups.items(), *[("all", list(cases))] * (len(groups) > 1)]:
        for tool in members[0].results:
            s = summarize(members, tool)
            ratios = ["-" if ratio is None else f"{ratio:.2f}" for ratio in (s.ratio, s.cold_ratio, s.median_ratio)]
            accuracy = ["-", "-"] if s.exact is None else [f"{100 * s.exact:.1f} %", f"{s.wrong} of {s.run}"]
            print_rows([[f"{group} ({s.models})", tool, f"{1000 * s.seconds:,.1f}", *ratios, *accuracy, s.failed]])
    notes = [(c.name, tool, result.error) for c in cases for tool, result in c.results.items() if result.error]
    notes += [(case.name, "(not run)", case.not_run) for case in cases if case.not_run]
    if notes:
        print()
        print_header("Model", "Tool", "Failure")
        print_rows(notes)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tools", description=__doc__)
    parser.add_argument(
        "folders", nargs="*", type=Path, metavar="FOLDER", help="default: generated and published models"
    )
    parser.add_argument("--tool", action="append", choices=TOOLS, help="time only this tool and onnx; repeatable")
    parser.add_argument("--repeat", type=positive, default=3, metavar="N", help="take the best of N (default: 3)")
    parser.add_argument("--timeout", type=positive, default=120, metavar="S", help="for one call (default: 120)")
    parser.add_argument("--offline", action="store_true", help="leave out the default models that need a download")
    parser.add_argument("--no-check", action="store_true", help="only time the tools; run no model")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write each model's figures")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="draw time against exactness")
    args = parser.parse_args(argv)
    if args.chart and args.no_check:
        parser.error("--chart needs the check that --no-check leaves out")
    for folder in args.folders:
        if not any(find_models([folder])):
            parser.error(f"{folder} is no folder with an .onnx or .onnxtxt file")

    tools = {tool: load for tool, load in TOOLS.items() if tool == BASE or tool in (args.tool or TOOLS)}
    cases = []
    with tempfile.TemporaryDirectory() as scratch:
        if not args.folders:
            write_defaults(Path(scratch), args.offline)
        found = list(find_models(args.folders or [Path(scratch)]))
        for number, (case, path) in enumerate(found, 1):
            print(f"{number}/{len(found)} {case.name!r}", file=sys.stderr)
            cases.append(measure(case, path, tools, args.repeat, args.timeout, not args.no_check))
    print_report(cases)
    if args.json:
        args.json.write_text(json.dumps([asdict(case) for case in cases], indent=1))
    if args.chart:
        from benchmarks.chart import draw

        # The time on the published models is mostly the copying of their weights.
        timed = [case for case in cases if case.group != "published"] or cases
        times = {tool: summarize(timed, tool).median_ratio for tool in tools}
        draw({tool: summarize(cases, tool)._replace(median_ratio=times[tool]) for tool in tools}, args.chart)


if __name__ == "__main__":
    main()
