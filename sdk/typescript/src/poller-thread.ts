/** The entry point of the heartbeat's thread. */

import { workerData } from "node:worker_threads";
import { keepPolling, type PollerSetup } from "./poller.js";

await keepPolling(workerData as PollerSetup);
