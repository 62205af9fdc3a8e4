"""Paths, commands and waiting, for all the deployment tests."""

import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

REPOSITORY = Path(__file__).resolve().parents[2]
CHART = REPOSITORY / "cluster-configs/helm/quorate"
PATIENCE_SECONDS = 240


class CommandFailed(Exception):
    pass


def run(*command: str | Path, stdin: str = "", env: Mapping[str, str] | None = None) -> str:
    done = subprocess.run(
        command, input=stdin, env=env, capture_output=True, text=True, check=False, timeout=PATIENCE_SECONDS
    )
    if done.returncode != 0:
        raise CommandFailed(f"{' '.join(map(str, command))}: {done.stdout}{done.stderr}")
    return done.stdout


def eventually(what: str, check: Callable[[], T | None]) -> T:
    """Gives the first true value of `check`. A failed command or connection counts as not yet."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    failure: Exception | None = None
    while time.monotonic() < deadline:
        try:
            if value := check():
                return value
        except (CommandFailed, OSError) as error:
            failure = error
        time.sleep(0.3)
    raise TimeoutError(f"never happened: {what}") from failure
