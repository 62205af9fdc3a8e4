"""The kinds of worker that the suite holds to the protocol."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Callable

from cluster import BINARY

PROGRAMS = Path(__file__).parent / "programs"


def command(settings: Mapping[str, str]) -> list[str]:
    return [
        str(BINARY),
        "worker",
        f"--name={settings['CONFORMANCE_NAME']}",
        f"--slots={settings['CONFORMANCE_SLOTS']}",
        f"--drain={settings['CONFORMANCE_DRAIN_MS']}ms",
        "--data-dir=.",
    ]


# Each gives the command line of a worker, from the variables that it will be started with.
WORKERS: dict[str, Callable[[Mapping[str, str]], list[str]]] = {
    "command": command,
    "go": lambda _: [str(PROGRAMS.parents[2] / "target/go/conformance")],
    "python": lambda _: [sys.executable, str(PROGRAMS / "act.py")],
    "rust": lambda _: [str(PROGRAMS.parents[2] / "target/debug/examples/conformance")],
    "typescript": lambda _: [
        "node",
        str(PROGRAMS.parents[1] / "typescript/build/test/programs/act.js"),
    ],
    "java": lambda _: [
        "java",
        "-cp",
        str(PROGRAMS.parent.parent / "java/tests/programs/target/programs.jar"),
        "io.quorate.programs.Conformance",
    ],
}
