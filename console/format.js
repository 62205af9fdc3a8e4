// Times, durations and numbers for people. Dates are year first in every language.

import { settings, t } from "./open/settings.js";

export const READER_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;
export const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000];

/** @type {Map<string, Intl.DateTimeFormat | undefined>} */
const formats = new Map();

/**
 * `undefined` for a zone that this browser does not know.
 * @param {string} zone
 */
function formatIn(zone) {
  if (!formats.has(zone)) {
    try {
      formats.set(zone, new Intl.DateTimeFormat("sv-SE", { timeZone: zone, dateStyle: "short", timeStyle: "medium" }));
    } catch {
      formats.set(zone, undefined);
    }
  }
  return formats.get(zone);
}

/**
 * A node also takes an offset as `UTC+8`, `+0800` or `Z`, and a browser only as `+08:00`.
 * @param {string} zone
 */
function forBrowser(zone) {
  const name = zone.normalize("NFKC").trim();
  const [, sign, hours, minutes = "00"] = name.match(/^(?:UTC|GMT)?([+-])(\d\d|\d(?!\d)):?(\d\d)?$/i) ?? [];
  return sign ? `${sign}${hours.padStart(2, "0")}:${minutes}` : name.replace(/^z$/i, "UTC");
}

/** @param {string} zone */
export const isKnownZone = (zone) => Boolean(formatIn(forBrowser(zone)));

/**
 * The zone that times are really shown in.
 * @param {string | null | undefined} zone
 */
export const usable = (zone) => (zone && isKnownZone(zone) ? forBrowser(zone) : READER_ZONE);

/**
 * As `2027-01-05 02:00:00`.
 * @param {string | number} time
 * @param {string | null} [zone]
 */
export const civil = (time, zone) => formatIn(usable(zone))?.format(new Date(time)) ?? "";

/**
 * A node's message, with its times as the rest of the page shows them.
 * @param {string} text
 * @param {string | null} [zone]
 */
export const withTimesIn = (text, zone) =>
  text.replace(/\b\d{4}-\d\d-\d\dT[\d:.]+Z/g, (time) => (Number.isNaN(Date.parse(time)) ? time : civil(time, zone)));

/**
 * The instant at which the zone's clocks show that time: the first, if they show it twice.
 * @param {string} local As a `datetime-local` input gives it.
 * @param {string | null} [zone]
 */
export function instant(local, zone) {
  const shown = (/** @type {number} */ time) => Date.parse(`${civil(time, zone).replace(" ", "T")}Z`);
  const wanted = Date.parse(`${local}Z`);
  const readings = [wanted - DAY, wanted + DAY].map((near) => wanted - (shown(near) - near));
  return new Date(readings.find((time) => shown(time) === wanted) ?? readings[0]).toISOString();
}

/**
 * @param {string} time
 * @param {string} zone
 */
export const weekday = (time, zone) =>
  new Date(time).toLocaleDateString(settings.language, { weekday: "short", timeZone: usable(zone) });

/** @param {number} value */
export const number = (value) => value.toLocaleString(settings.language);

/**
 * What is not a whole number stays text, so that the node refuses it and says why.
 * @param {string} text
 */
export function wholeNumber(text) {
  const digits = text.normalize("NFKC");
  return /^\d{1,15}$/.test(digits) ? Number(digits) : text;
}

/** @param {number} length In milliseconds. */
export function exactDuration(length) {
  const sizes = { d: DAY, h: HOUR, m: MINUTE, s: SECOND, ms: 1 };
  const parts = Object.entries(sizes).map(([unit, size]) => {
    const amount = Math.floor(length / size);
    length %= size;
    return amount ? amount + unit : "";
  });
  return parts.join("") || "0s";
}

/**
 * In its two largest units, as a job file spells it.
 * @param {number} length In milliseconds.
 */
export function duration(length) {
  if (length < SECOND) return `${Math.max(0, Math.round(length))}ms`;
  if (length < 10 * SECOND) return `${Math.floor(length / 100) / 10}s`;
  const amounts = [length / DAY, (length % DAY) / HOUR, (length % HOUR) / MINUTE, (length % MINUTE) / SECOND];
  const units = amounts.map((amount, index) => (amount >= 1 ? `${Math.floor(amount)}${"dhms"[index]}` : ""));
  const first = units.findIndex(Boolean);
  return units.slice(first, first + 2).join("");
}

/**
 * @param {string} from
 * @param {string | null} [to] Now, if it has not come.
 */
export const between = (from, to) => (to ? Date.parse(to) : Date.now()) - Date.parse(from);

/** @param {string} time */
export function relative(time) {
  const ahead = -between(time);
  if (Math.abs(ahead) < SECOND) return t("now");
  /** @type {[Intl.RelativeTimeFormatUnit, number][]} */
  const units = [
    ["day", DAY],
    ["hour", HOUR],
    ["minute", MINUTE],
  ];
  const [unit, size] = units.find(([, size]) => Math.abs(ahead) >= 1.5 * size) ?? ["second", SECOND];
  return new Intl.RelativeTimeFormat(settings.language, { style: "narrow" }).format(Math.round(ahead / size), unit);
}

/** @param {string[]} items */
export const listed = (items) => new Intl.ListFormat(settings.language).format(items);

/** @param {string[]} items */
export const alternatives = (items) => new Intl.ListFormat(settings.language, { type: "disjunction" }).format(items);

/**
 * As the command line writes it.
 * @param {string} namespace
 * @param {string} name
 */
export const jobName = (namespace, name) => (namespace === "default" ? name : `${namespace}/${name}`);

/** @param {{ namespace: string, name: string }} job */
export const keyOf = ({ namespace, name }) => `${namespace}/${name}`;
