// Holds the console to the job schema in docs/openapi.json. This file is never run: each check is a
// type, and tsc's error names the field that fails it.

import type { ACTIONS, TRIGGERS } from "../../console/job-fields.js";
import type { destinationLabels, destinationLine } from "../../console/pages/alerts.js";
import type { OWN_PLACE } from "../../console/pages/job.js";
import type * as sections from "../../console/pages/sections.js";

/** Compiles only if `Fields` is empty. */
type None<Fields extends never> = Fields;

type TopLevel<Field> = Field extends `${infer Table}.${string}` ? Table : Field;
type AllOf<Kinds extends Record<string, readonly string[]>> = keyof Kinds | Kinds[keyof Kinds][number];

// The form

/** The fields that the controls in a view edit. */
type Edited<View> = View extends readonly (infer Item)[]
  ? Edited<Item>
  : View extends Tree<infer Field>
    ? Field
    : never;
type EditedIn<Section extends keyof typeof sections> = Edited<ReturnType<(typeof sections)[Section]>>;
type InForm = EditedIn<keyof typeof sections>;

/** The fields that have no control, each with the reason. An edit keeps their values, and the JSON tab can set them. */
interface NotInForm {
  revision: "only the cluster sets it";
  next_at: "only the cluster sets it";
  status: "only the cluster sets it";
  start_paused: "it is for files that are applied repeatedly; the form has `paused` for a new job";
  "handler.stopped": "an import sets it";
  "xxl.id": "an import sets it";
  "xxl.route": "an import sets it";
  "xxl.addresses": "an import sets it";
  "xxl.glue": "an import sets it";
}

export type FieldsWithNoControl = None<Exclude<JobField, InForm | keyof NotInForm>>;
export type StaleOmissions = None<Exclude<keyof NotInForm, Exclude<JobField, InForm>>>;
/** A section that is declared to return plain `Tree`s would seem to edit every field. */
export type UntypedControls = None<Exclude<InForm, JobField>>;

// The form drops the fields of the kinds that were not chosen, so it must know whose each field is.
export type MissingFromActions = None<Exclude<TopLevel<EditedIn<"actionFields">>, AllOf<typeof ACTIONS>>>;
export type MissingFromTriggers = None<Exclude<EditedIn<"triggerFields">, AllOf<typeof TRIGGERS> | "timezone">>;

export type NotifyFieldsWithNoControl = None<Exclude<keyof Api["Notify"], keyof ReturnType<typeof destinationLabels>>>;

// The job page

// It lists every field that has no place of its own, so a new field shows there with no change. That
// list can show text, numbers, flags, lists of text and tables of those.
type Scalar = string | number | boolean | null | undefined;
type Listable = Scalar | string[] | { [name: string]: Scalar | string[] | Api["TextOrSecret"] };
type Unlistable<Table> = { [Field in keyof Table]-?: Table[Field] extends Listable ? never : Field }[keyof Table];

export type FieldsThatThePageCannotShow = None<
  Exclude<Unlistable<Job>, (typeof OWN_PLACE)[number] | keyof typeof ACTIONS | "status">
>;

/** The fields of `notify` that the page leaves out, each with the reason. */
interface NotOnPage {
  sign: "it is a password";
  headers: "they may hold a token";
  from: "the sender says nothing about who is told";
}

type OnPage = keyof Parameters<typeof destinationLine>[0];
export type NotifyFieldsNotShown = None<Exclude<keyof Api["Notify"], OnPage | keyof NotOnPage>>;
