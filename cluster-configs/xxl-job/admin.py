"""Adds, starts, triggers and removes a job, as a program written for XXL-JOB's admin does.

Usage: QUORATE_TOKEN=... python admin.py ADDRESS APP HANDLER PARAMETER
"""

import asyncio
import os
import sys
import tempfile

from httpx import Response
from xxl_admin.client import XxlAdminClient


async def stop_if_refused(response: Response) -> None:
    """The library hides why a call was refused."""
    await response.aread()
    if not response.is_success or response.json().get("code", 200) != 200:
        sys.exit(f"{response.url} answers: {response.text}")


async def main(address: str, app: str, handler: str, parameter: str) -> None:
    with tempfile.TemporaryDirectory() as cookies:
        admin = XxlAdminClient(address, "admin", os.environ["QUORATE_TOKEN"], cookies)
        http = admin._client
        http.event_hooks["response"].append(stop_if_refused)

        ids = {each["appname"]: each["id"] for each in await admin.list_group(app)}
        if app not in ids:
            sys.exit(f"No executor of the app {app} has registered.")
        await admin.add_job(ids[app], "example", handler, "0 0 2 * * ?", "ops")
        job = (await admin.list_job(job_desc="example", job_group=ids[app]))[0]
        await admin.start_job(job["id"])
        await admin.trigger_job(job["id"], parameter)

        print(f"Job {job['id']} is triggered. Press Enter to remove it.", flush=True)
        await asyncio.to_thread(sys.stdin.readline)
        # The library has no method for this route.
        await http.post("/xxl-job-admin/jobinfo/remove", data={"id": job["id"]})
        await admin.close()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
