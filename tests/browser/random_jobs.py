"""Valid jobs, with the values that a form is most likely to spoil."""

from random import Random
from typing import Any

Table = dict[str, Any]

TEXTS = ["a", " padded ", "two\nlines\n", "crlf\r\n", "\ttab", "对账：１", "007", "null", '"\\', "<b>&amp;", "🕑"]
SPANS = ["1s", "1m", "1500ms", "45s", "1h30m", "3660d"]
ZONES = ["UTC", "Asia/Shanghai", "America/New_York", "Australia/Lord_Howe", "UTC+8", "-03:30", "Etc/GMT+8"]
# Each is far off, so that no job fires. One is in the hour that New York's clocks show twice.
TIMES = ["2098-01-01T00:00:00Z", "2098-11-02T06:30:00Z", "2098-12-31T23:59:59.123Z"]
CRONS = [("0 0 9 * * 2-6", "quartz"), ("0 0 9 ? * 2", "spring"), ("*/15 9-17 * * 1-5", "unix"), ("@daily", "quartz")]
PARENTS, CALENDAR, POOL = ["first", "second"], "working-days", "shared"


def some(random: Random, choices: dict[str, list[Any]]) -> Table:
    return {name: random.choice(values) for name, values in choices.items() if random.random() < 0.5}


def table(random: Random, values: list[Any]) -> Table:
    return {name: random.choice(values) for name in random.sample(["A", "b", "constructor", "__proto__"], 2)}


def trigger(random: Random, kind: int) -> Table:
    bounds = some(random, {"start": ["1970-01-01T00:00:00Z", *TIMES], "end": ["2099-06-01T00:00:00.5Z"]})
    bounds |= some(random, {"calendar": [CALENDAR]})
    jitter, (cron, dialect) = some(random, {"jitter": SPANS}), random.choice(CRONS)
    kinds: list[Table] = [
        {"cron": cron, "dialect": dialect} | bounds | jitter,
        {"every": random.choice(SPANS[:-1])} | bounds | jitter,
        {"delay": random.choice(SPANS[:-1])} | bounds,
        {"at": random.choice(TIMES)} | jitter,
        {"after": random.sample(PARENTS, 2)} | some(random, {"when": ["failed", "finished"]}),
        {},
    ]
    return kinds[kind % len(kinds)]


def action(random: Random, kind: int) -> Table:
    text, secret = random.choice(TEXTS), {"secret": "key"}
    process = some(random, {"env": [table(random, [*TEXTS, "", secret])], "dir": ["/a b"], "stdin": [*TEXTS, ""]})
    http = some(random, {"method": ["PUT"], "headers": [table(random, ["x", "", secret])], "body": [*TEXTS, ""]})
    http |= some(random, {"success": [[200], [404, 202, 302]], "proxy": ["http://ada:p%40w@127.0.0.1:9", secret]})
    http |= some(random, {name: [{"secret": name}] for name in ("sign", "ca", "client_cert")})
    http |= {"result": True} if kind % 2 else some(random, {"complete": ["callback"]})
    handler = {"group": "shop"} | some(random, {"stopped": [True]})
    kinds: list[Table] = [
        {"shell": text} | process | some(random, {"user": ["nobody"]}),
        {"command": ["printf", *random.sample([*TEXTS, "", "", " "], 4)]} | process,
        {"http": {"url": "https://127.0.0.1:9/a?b=${QUORATE_DATE}"} | http},
        {"handler": handler | {"name": "work"} | some(random, {"param": [*TEXTS, ""]})},
        {"handler": handler, "xxl": {"glue": "python", "source": text} | some(random, {"id": [7], "route": ["last"]})},
    ]
    return kinds[kind % len(kinds)]


def notify(random: Random) -> list[Table]:
    destinations: list[Table] = [
        {"url": "https://ada:pw@hooks.example/a?b=c"},
        {"url": "https://a.example/", "sign": {"secret": "key"}, "headers": table(random, ["x", {"secret": "key"}])},
        {"url": {"secret": "robot"}, "format": "dingtalk", "sign": "SEC1", "on": ["recovered", "lost"]},
        {"url": "smtp://mail.example", "from": "a@example.com", "to": ['"Doe, J" <j@example.com>', "k@example.com"]},
        {"url": "https://hooks.slack.com/x", "finish_within": "4h"},
    ]
    return random.sample(destinations, random.randint(1, 3))


def random_job(seed: int) -> Table:
    """Any 30 seeds in a row pair each kind of trigger with each kind of action."""
    random = Random(seed)
    job = trigger(random, seed) | action(random, seed)
    job |= some(random, {"description": [*TEXTS, ""], "timezone": ZONES, "pool": [POOL], "notify": [notify(random)]})
    job |= some(random, {name: SPANS for name in ("grace", "backoff", "timeout")} | {"lease": SPANS[3:]})
    job |= some(random, {"missed": ["all", "skip"], "retries": [1, 9], "failover": [True], "concurrency": [1, 999]})
    job |= some(random, {"metrics": [True]})
    if "xxl" not in job:
        job |= some(random, {"placement": ["oldest", "hash"], "per_worker": [1, 5], "selector": [{"zone": "east"}]})
    if "after" in job and random.random() < 0.5:
        return job | {"shards_from": PARENTS[0]}
    shards = [3, random.sample([*TEXTS, "", ""], 4)]
    return job | some(random, {"shards": shards, "overlap": ["skip", "replace", "allow"], "rate": [5]})
