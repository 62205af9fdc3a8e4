/** The API's data types, under the names that the SDK uses. All derive from docs/openapi.json. */

import type { components } from "./openapi.js";

export type Schemas = components["schemas"];

/** The same fields, of which those named also take a `Date`. */
type WithDates<T, Times extends keyof T> = Omit<T, Times> & { [Field in Times]?: T[Field] | Date };

/** A job as it is written. Durations are text, such as `"90s"`. */
export type JobDefinition = WithDates<Schemas["Job"], "at" | "start" | "end"> & { name: string };

type ActionField = "handler" | "http" | "xxl" | "shell" | "command" | "env" | "dir" | "user" | "stdin";
type StatusField = "revision" | "next_at" | "status";

/** The fields of a job that a worker declares: those of a job file, apart from the name and the action. */
export type JobFields = Omit<JobDefinition, "name" | "namespace" | "notify" | ActionField | StatusField> & {
  /** Given to the handler on every run, as `context.param`. */
  param?: string;
};

/** A keyed due time of a job, with one of `at`, `in` and `cron`. */
export type TimerDefinition = Omit<WithDates<Schemas["NewTimer"], "at" | "expires">, "key" | "version"> & {
  key: string;
  /** Setting or cancelling with a lower version than the timer has changes nothing. */
  version?: bigint | number;
};

export type TriggerFields = WithDates<Schemas["Trigger"], "at">;

export type Counts = Schemas["Counts"];
export type Job = Schemas["JobWithStatus"];
export type ProblemCode = Schemas["ProblemCode"];
export type Results = Schemas["Results"];
export type Round = Schemas["Round"];
export type Run = Schemas["Run"];
export type RunState = Schemas["RunState"];
export type Timer = Schemas["Timer"];
export type TimerState = Schemas["TimerState"];
