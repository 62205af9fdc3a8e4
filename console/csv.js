// A list as a CSV file that a spreadsheet reads as it is written.

import { ask, toast } from "./dialogs.js";
import { civil } from "./format.js";
import { pages } from "./live.js";
import { h, redraw } from "./open/dom.js";
import { t } from "./open/settings.js";

const MOST_ROWS = 100_000;
/** Without it, Excel reads the file in the system's own encoding. */
const BYTE_ORDER_MARK = "\ufeff";
const FORMULA = /^\s*[=+\-@＝＋－＠]/;
/** Such as the run `4-17`, which would become a date, or the key `007`, which would lose its zeros. */
const NUMBER_OR_DATE = /^[\d\s.,:/%e+-]*\d[\d\s.,:/%-]*$/i;

/** @typedef {string | number | boolean | null | undefined} Cell */

/**
 * A spreadsheet evaluates a cell even in quotes. An apostrophe in front makes it text.
 * @param {Cell} value
 */
function cell(value) {
  if (typeof value !== "string") return String(value ?? "");
  const text = FORMULA.test(value) || NUMBER_OR_DATE.test(value) ? `'${value}` : value;
  return `"${text.replaceAll('"', '""')}"`;
}

/** @param {Cell[]} cells */
const line = (cells) => `${cells.map(cell).join(",")}\r\n`;

/**
 * @param {string} name
 * @param {string[]} lines
 */
function download(name, lines) {
  const href = URL.createObjectURL(new Blob([BYTE_ORDER_MARK, ...lines], { type: "text/csv;charset=utf-8" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  // Some browsers start to read it only after the click has returned.
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/**
 * Exports every page of a list, and not only the one in view.
 * @template T
 * @param {string} name Of the file, without its ending.
 * @param {string} route
 * @param {Query} query
 * @param {Record<string, (row: T) => Cell>} columns
 */
export function exportButton(name, route, query, columns) {
  const onclick = () => {
    let count = 0;
    ask({
      title: t("Export as CSV"),
      body: () => [
        h("p", null, t("The file has all rows that match, up to {count}. Times are in UTC.", { count: MOST_ROWS })),
        count > 0 && h("p.hint", { role: "status" }, t("{count} row|{count} rows", { count })),
      ],
      confirm: t("Download"),
      async act(closed) {
        const lines = [line(Object.keys(columns))];
        let warning = "";
        for await (const page of pages(route, query)) {
          if (closed.aborted) return;
          /** @type {T[]} */
          const rows = page.items.slice(0, MOST_ROWS + 1 - lines.length);
          lines.push(...rows.map((row) => line(Object.values(columns).map((value) => value(row)))));
          count = lines.length - 1;
          redraw();
          if (page.complete_since) {
            const time = civil(page.complete_since);
            warning = t("History is complete only since {time}. Some earlier runs are gone.", { time });
          }
          if (count === MOST_ROWS && (page.next || rows.length < page.items.length)) {
            warning = t("The file has only the first {count} rows. Narrow the list to get the rest.", { count });
            break;
          }
        }
        download(`${name}.csv`, lines);
        if (warning) ask({ title: t("The file is not complete"), body: () => h("p", null, warning) });
        else toast(t("{count} row|{count} rows", { count }));
      },
    });
  };
  return h("button", { onclick }, t("Export as CSV"));
}
