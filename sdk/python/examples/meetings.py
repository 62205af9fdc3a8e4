"""A meeting service whose reminders are timers.

python meetings.py serve
python meetings.py book standup 20    # remind in 20 seconds; booking it again moves it
python meetings.py cancel standup
"""

from __future__ import annotations

import argparse
import sqlite3
import time
from contextlib import closing, suppress
from datetime import datetime, timezone
from typing import Any

from quorate import Client, Context, NotFound, Timer, Worker

JOB = "meeting-reminder"
# The database is the record, and the timers follow it. A cancelled meeting has no time.
SCHEMA = """create table if not exists meetings
    (name text primary key, remind_at real, version integer, reminded integer)"""

worker = Worker("meetings")


def query(statement: str, *values: object) -> list[Any]:
    with closing(sqlite3.connect("meetings.db")) as database, database:
        database.execute(SCHEMA)
        return database.execute(statement, values).fetchall()


@worker.job(JOB, retries=3, failover=True)
def remind(context: Context) -> None:
    # A reminder that was sent already, or that a later change has outdated, matches no row.
    claim = """update meetings set reminded = 1
        where name = ? and version = ? and not reminded returning name"""
    if query(claim, context.timer, context.timer_version):
        print(f"Reminder: {context.timer}\n", end="", flush=True)


def publish(client: Client, name: str, remind_at: float | None, version: int) -> None:
    if remind_at is None:
        with suppress(NotFound):
            client.cancel_timer(JOB, name, version=version)
    else:
        at = datetime.fromtimestamp(remind_at, timezone.utc)
        client.set_timer(JOB, Timer(name, at, version=version))


def change(name: str, remind_at: float | None) -> None:
    upsert = """insert into meetings values (?, ?, 1, 0) on conflict (name) do update
        set remind_at = excluded.remind_at, version = version + 1, reminded = 0 returning version"""
    [(version,)] = query(upsert, name, remind_at)
    publish(Client(), name, remind_at, version)


def serve() -> None:
    worker.start()
    worker.wait_ready(30)
    # Setting a timer again changes nothing, so this only repairs what a crash left half done.
    client = Client()
    for meeting in query("select name, remind_at, version from meetings where not reminded"):
        publish(client, *meeting)
    print("Serving.", flush=True)
    worker.run()


parser = argparse.ArgumentParser(usage=__doc__)
parser.add_argument("command", choices=["serve", "book", "cancel"])
parser.add_argument("name", nargs="?", default="standup")
parser.add_argument("seconds", nargs="?", type=float, default=20)
arguments = parser.parse_args()
if arguments.command == "serve":
    serve()
else:
    change(arguments.name, time.time() + arguments.seconds if arguments.command == "book" else None)
