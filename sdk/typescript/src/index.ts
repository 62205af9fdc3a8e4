export type {
  Counts,
  Job,
  JobDefinition,
  JobFields,
  ProblemCode,
  Results,
  Round,
  Run,
  RunState,
  Timer,
  TimerDefinition,
  TimerState,
  TriggerFields,
} from "./api.js";
export { type CallOptions, Client, type ClientOptions } from "./client.js";
export type { ConnectionOptions } from "./connection.js";
export type { Context, Handler, Inputs } from "./context.js";
export { QuorateError, RefusedError, StoppedError, type StopReason, UnavailableError } from "./errors.js";
export type { Logger } from "./logger.js";
export { Worker, type WorkerOptions } from "./worker.js";
