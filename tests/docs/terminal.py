"""A reader's terminal: one bash, with a home folder, a loopback and process ids of its own.

The shell is the first process of its PID namespace, so the kernel ends all that a page started when the shell ends.
It ends when its input closes, which also happens if the tests are killed, or else at the page's deadline.
"""

import os
import re
import shlex
import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

from output import first_missing
from repository import ROOT, files
from steps import Commands, File, OtherTerminal, Step

PAGE_SECONDS = 300
PATIENCE_SECONDS = 90
UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
# The example hosts of the guide that sets up a cluster. The file is mounted in the terminal's own namespace.
HOSTS = "127.0.0.1 localhost\n" + "".join(f"127.0.0.1{n} db{n}.example.com\n" for n in (1, 2, 3))
DEV = Commands(0, "quorate dev", "Three nodes are up...", keeps_running=True)


class StepFailed(AssertionError):
    pass


class Terminal:
    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.folder = scratch / "home/work"
        self.scripts_run = 0
        self.other_terminal = Path(os.devnull)
        for name in files("cluster-configs"):
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, self.folder / name)
        for name in ("bin", "tmp", "steps"):
            (scratch / name).mkdir()
        (scratch / "bin/quorate").symlink_to(os.environ.get("QUORATE_BIN", ROOT / "target/debug/quorate"))
        environment = {
            "PATH": f"{scratch}/bin:{os.environ['PATH']}:/usr/sbin:/sbin",
            "HOME": str(scratch / "home"),
            "TMPDIR": str(scratch / "tmp"),
            "OUTPUTS": str(scratch / "steps"),
            "LANG": "C.UTF-8",
            "TZ": "UTC",
        }
        self.shell = subprocess.Popen(
            ["timeout", "--signal=KILL", str(PAGE_SECONDS), *UNSHARE, "bash", "-e", "-o", "pipefail"],
            cwd=self.folder,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.shell.communicate()

    def follow(self, steps: list[Step]) -> None:
        self.take(Commands(0, "ip link set lo up"))
        (self.scratch / "hosts").write_text(HOSTS)
        self.take(Commands(0, f"mount --bind {shlex.quote(str(self.scratch / 'hosts'))} /etc/hosts"))
        scripts = "".join(step.script for step in steps if isinstance(step, Commands))
        if not re.search(r"\bquorate (dev|node)\b", scripts):
            self.take(DEV)
        for step in steps:
            if isinstance(step, File):
                name = shlex.quote(step.name)
                self.take(Commands(0, f'mkdir -p "$(dirname {name})"; printf %s {shlex.quote(step.text)} >{name}'))
            elif isinstance(step, OtherTerminal):
                self.watch(Commands(step.line, "", step.shown))
            else:
                self.take(step)

    def watch(self, step: Commands) -> None:
        wait_until(lambda: check(step, 0, self.other_terminal))

    def take(self, step: Commands) -> None:
        script = step.script
        for example, command in step.replacements.items():
            script = script.replace(example, self.take_value(step, command))
        if step.keeps_running:
            _, self.other_terminal = self.run(script, "source {} & echo 0")
            self.watch(step)
        elif step.eventually or step.fails:
            # The subshell stops at the first command that fails, and the page's own shell goes on.
            wrapper = "set +e; (set -e; source {}); echo $?; set -e"
            wait_until(lambda: check(step, *self.run(script, wrapper)), PATIENCE_SECONDS if step.eventually else 0)
        else:
            check(step, *self.run(script))

    def take_value(self, step: Commands, command: str) -> str:
        status, output = self.run(command)
        check(Commands(step.line, command), status, output)
        return output.read_text().strip()

    def run(self, script: str, wrapper: str = "source {}; echo 0") -> tuple[int, Path]:
        """Returns the script's exit status, and the file that gets its output."""
        assert self.shell.stdin and self.shell.stdout
        self.scripts_run += 1
        source = self.scratch / f"steps/{self.scripts_run}.sh"
        source.write_text(script, encoding="utf-8")
        output = source.with_suffix(".out")
        output.touch()
        redirected = f"{shlex.quote(str(source))} </dev/null >>{shlex.quote(str(output))} 2>&1"
        print(wrapper.format(redirected), file=self.shell.stdin, flush=True)
        answer = self.shell.stdout.readline()
        # With no answer the shell has ended, at a command that failed or at the deadline.
        return int(answer) if answer else self.shell.wait() or 1, output


def check(step: Commands, status: int, output: Path) -> None:
    printed = output.read_text(encoding="utf-8", errors="replace")
    if (status != 0) != step.fails:
        problem = f"the exit status was {status}"
    elif missing := first_missing(step.shown, printed):
        problem = f"this was not printed: {missing}"
    else:
        return
    raise StepFailed(f"line {step.line}: {problem}\n\n{step.script}\nThe output was:\n\n{printed}")


def wait_until(passes: Callable[[], None], seconds: float = PATIENCE_SECONDS) -> None:
    deadline = time.monotonic() + seconds
    while True:
        try:
            return passes()
        except StepFailed:
            if time.monotonic() >= deadline:
                raise
        time.sleep(0.3)
