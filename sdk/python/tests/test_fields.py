"""Holds the SDK's job fields to the job schema in docs/openapi.json."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

from quorate import Client, JobFields, Worker

OPENAPI = Path(__file__).parents[3] / "docs" / "openapi.json"
SCHEMAS = json.loads(OPENAPI.read_text(encoding="utf-8"))["components"]["schemas"]
JOB = SCHEMAS["Job"]["properties"]
FIELDS = get_type_hints(JobFields)

# The fields that are set by parameters of `Client.put_job`, and so are not in `JobFields`.
PARAMETERS = {
    "name": "name",
    "handler.group": "group",
    "handler.name": "handler",
    "handler.param": "param",
}

# The fields that the SDK does not set, each with the reason. A table stands for all its fields.
OMITTED = {
    "namespace": "the client or the worker has one for all its jobs",
    **dict.fromkeys(["revision", "next_at", "status"], "only the cluster sets it"),
    **dict.fromkeys(
        ["shell", "command", "env", "dir", "user", "stdin", "http", "xxl"],
        "the SDK defines only jobs that its own handlers serve",
    ),
    "handler.stopped": "an import sets it",
    "start_paused": "in a declaration, `paused` already counts only when the job is created",
}


def referenced(field: str) -> dict[str, Any]:
    """The named schema of an optional field, or nothing if the field has a plain type."""
    for choice in JOB[field].get("oneOf", []):
        if "$ref" in choice:
            return dict(SCHEMAS[choice["$ref"].rpartition("/")[2]])
    return {}


def schema_fields() -> set[str]:
    """Every field of a job. A table that is not omitted whole gives its own, as `handler.name`."""
    fields: set[str] = set()
    for field in JOB:
        inner = {} if field in OMITTED else referenced(field).get("properties", {})
        fields |= {f"{field}.{name}" for name in inner} or {field}
    return fields


def test_every_field_of_the_schema_is_set_or_deliberately_omitted() -> None:
    missing = schema_fields() - {*FIELDS, *PARAMETERS, *OMITTED}
    assert not missing, f"add {sorted(missing)} to JobFields, or to OMITTED with the reason"


def test_no_list_has_a_stale_field() -> None:
    assert not {*FIELDS, *PARAMETERS, *OMITTED} - schema_fields()
    assert not OMITTED.keys() & {*FIELDS, *PARAMETERS}


def test_the_other_fields_are_parameters() -> None:
    assert set(PARAMETERS.values()) <= Client.put_job.__annotations__.keys()
    # A worker knows its own group, and names the handler after the job.
    assert {"name", "param"} <= Worker.job.__annotations__.keys()


def test_a_choice_has_the_values_of_the_schema() -> None:
    for field, hint in FIELDS.items():
        values = get_args(hint) if get_origin(hint) is Literal else ()
        assert set(values) == set(referenced(field).get("enum", ())), field
