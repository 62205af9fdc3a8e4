"""Adds, starts, triggers and removes a job, as a program written for XXL-JOB's admin does.

    pip install xxl-admin-sh==0.1.1
    QUORATE_TOKEN=... python xxl-admin.py http://127.0.0.1:8080 APP HANDLER PARAMETER
"""

import asyncio
import os
import sys
import tempfile

from xxl_admin.client import XxlAdminClient


async def main(address: str, app: str, handler: str, parameter: str) -> None:
    with tempfile.TemporaryDirectory() as cookies:
        admin = XxlAdminClient(address, "admin", os.environ["QUORATE_TOKEN"], cookies)
        [group] = [each for each in await admin.list_group(app) if each["appname"] == app]
        assert await admin.add_job(group["id"], "example", handler, "0 0 2 * * ?", "ops")
        [job] = await admin.list_job(job_desc="example", job_group=group["id"])
        assert await admin.start_job(job["id"])
        assert await admin.trigger_job(job["id"], parameter)
        print(f"Job {job['id']} was added, started and triggered. Press Enter to remove it.", flush=True)
        await asyncio.to_thread(sys.stdin.readline)
        # The library has no method for this route.
        removed = await admin._client.post("/xxl-job-admin/jobinfo/remove", data={"id": job["id"]})
        assert removed.json()["code"] == 200
        await admin.close()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
