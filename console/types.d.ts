// Types for the checker alone. The API's come from its OpenAPI file, so the two cannot drift apart.

import type { components } from "openapi";

/** The dotted names of a table's fields, such as `http.url`, or else the field's own name. */
type Dotted<Name extends string, Value> = [Value] extends [Record<string, unknown>]
  ? string extends keyof Value
    ? Name
    : `${Name}.${keyof Value & string}`
  : Name;
type Settable = Required<Omit<Api["Job"], "status">>;

declare global {
  type Api = components["schemas"];
  type Job = Api["JobWithStatus"];
  /** Every field of a job, named as in the API's errors. */
  type JobField = { [Name in keyof Settable]: Dotted<Name, NonNullable<Settable[Name]>> }[keyof Settable] | "status";
  type Run = Api["Run"];
  type Listed<T> = { items: T[]; next?: string | null };

  type Query = Record<string, string | number | boolean | null | undefined>;
  type Call = { query?: Query; body?: object; headers?: Record<string, string>; signal?: AbortSignal };

  type Props = {
    [handler: `on${string}`]: ((event: any) => unknown) | undefined;
    created?: (element: any) => unknown;
    updated?: (element: any) => unknown;
    [attribute: string]: any;
  };
  type Tree<Field = unknown> = {
    tag: string;
    props: Props;
    children: Tree[];
    text?: string;
    node?: ChildNode;
    /** Never set. Its type says which of a job's fields a control edits, for tests/browser/fields.ts. */
    edits?: Field;
  };
  type Child = Tree | string | number | false | null | undefined | Child[];

  interface Page {
    title(): string;
    view(): Child;
    /** Called at first, and again whenever something may have changed. */
    load(): Promise<unknown>;
    /** Narrows the events that call for a reload. */
    events?: Query;
    /** The least milliseconds between two loads, for a page that is costly to load. */
    pace?: number;
    /** Whether it shows something that changes with no event. */
    restless?(): boolean;
    /** Whether leaving it would lose what was typed. */
    unsaved?(): boolean;
    close?(): void;
  }
}
