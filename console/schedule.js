// A schedule in words. The node reads the cron expression, so the words follow what will really fire.

import { READER_ZONE, civil, listed, relative, usable, weekday } from "./format.js";
import { h } from "./open/dom.js";
import { inChinese, settings, t } from "./open/settings.js";

/** Up to this many times of day are named one by one. */
const NAMED_TIMES = 6;
const AFTER = /** @type {const} */ ({
  succeeded: "After {jobs}",
  failed: "After {jobs}, if one fails",
  finished: "After {jobs}, however they end",
});

/** @param {number} value */
const two = (value) => String(value).padStart(2, "0");

/** @param {number} day Sunday is 0. */
const dayName = (day) =>
  new Date(2023, 0, 1 + day).toLocaleDateString(settings.language, { weekday: inChinese() ? "short" : "long" });

/** @param {number} month */
const monthName = (month) => new Date(2023, month - 1).toLocaleDateString(settings.language, { month: "long" });

/**
 * Three or more in a row become a range.
 * @param {number[]} values
 * @param {(value: number) => string} [name]
 */
function ranges(values, name = String) {
  /** @type {number[][]} */
  const rows = [];
  for (const value of values) {
    if (rows.at(-1)?.at(-1) === value - 1) rows[rows.length - 1].push(value);
    else rows.push([value]);
  }
  return rows.flatMap((row) =>
    row.length < 3 ? row.map(name) : t("{first} to {last}", { first: name(row[0]), last: name(row[row.length - 1]) }),
  );
}

/**
 * The gap between the values, if they start at 0 and it is the same all the way round.
 * @param {number[]} values
 * @param {number} size
 */
function stride(values, size) {
  const count = size / values.length;
  return values.length > 1 && values.every((value, index) => value === index * count) ? count : 0;
}

/**
 * From the smallest unit up.
 * @param {Api["CronReading"]} cron
 */
function timesOfDay({ seconds, minutes, hours }) {
  const [bySecond, byMinute, byHour] = [stride(seconds, 60), stride(minutes, 60), stride(hours, 24)];
  const onTheMinute = seconds.length === 1 && seconds[0] === 0;
  if (hours.length * minutes.length * seconds.length <= NAMED_TIMES) {
    const all = hours.flatMap((hour) => minutes.flatMap((minute) => seconds.map((second) => [hour, minute, second])));
    const times = all.map((time) =>
      time
        .slice(0, onTheMinute ? 2 : 3)
        .map(two)
        .join(":"),
    );
    return { parts: [t("at {times}", { times: listed(times) })], named: true };
  }
  const parts = [];
  if (bySecond) parts.push(t("every second|every {count} seconds", { count: bySecond }));
  else if (!onTheMinute) parts.push(t("at second {list}", { list: listed(ranges(seconds)) }));
  const steady = bySecond ? byMinute === 1 : byMinute > 0;
  if (!steady) parts.push(t(bySecond ? "during minute {list}" : "at minute {list}", { list: listed(ranges(minutes)) }));
  else if (!bySecond) parts.push(t("every minute|every {count} minutes", { count: byMinute }));
  const [first, last] = [hours[0], hours[hours.length - 1]];
  if (byHour && !steady) parts.push(t("every hour|every {count} hours", { count: byHour }));
  else if (last - first + 1 !== hours.length) parts.push(t("during hour {list}", { list: listed(ranges(hours)) }));
  else if (byHour !== 1)
    parts.push(t("between {first} and {last}", { first: `${two(first)}:00`, last: `${two(last)}:59` }));
  return { parts, named: false };
}

/** @param {Api["CronDay"]} rule */
function specialDay(rule) {
  if (rule.rule === "weekday" || (rule.rule === "day" && !rule.nearest)) return [];
  if (rule.rule === "last_weekday") return t("the last {day} of the month", { day: dayName(rule.weekday) });
  if (rule.rule === "nth_weekday") {
    const nth = /** @type {const} */ (["first", "second", "third", "fourth", "fifth"])[rule.nth - 1];
    return t("the {nth} {day} of the month", { nth: t(nth), day: dayName(rule.weekday) });
  }
  const day =
    rule.rule === "day"
      ? t("day {list} of the month", { list: rule.day })
      : rule.days
        ? t("the day before the last of the month|{count} days before the last of the month", { count: rule.days })
        : t("the last day of the month");
  return rule.nearest ? t("the weekday nearest to {day}", { day }) : day;
}

/**
 * Empty for every day.
 * @param {Api["CronReading"]} cron
 */
function days(cron) {
  const dates = cron.month_days.flatMap((rule) => (rule.rule === "day" && !rule.nearest ? rule.day : []));
  // A week reads better from Monday.
  const weekdays = cron.weekdays.flatMap((rule) => (rule.rule === "weekday" ? rule.weekday || 7 : [])).sort();
  const numbered = dates.length ? [t("day {list} of the month", { list: listed(ranges(dates)) })] : [];
  const ofMonth = dates.length === 31 ? "" : listed([...numbered, ...cron.month_days.flatMap(specialDay)]);
  const ofWeek =
    weekdays.length === 7 ? "" : listed([...ranges(weekdays, dayName), ...cron.weekdays.flatMap(specialDay)]);
  if (ofMonth && ofWeek) {
    return t(cron.either ? "on {ofMonth}, and also on {ofWeek}" : "on {ofMonth}, if it falls on {ofWeek}", {
      ofMonth,
      ofWeek,
    });
  }
  return cron.either || !(ofMonth || ofWeek) ? "" : t("on {days}", { days: ofMonth || ofWeek });
}

/**
 * @param {Api["CronReading"]} cron
 * @param {string | null} [calendar]
 */
export function cronWords(cron, calendar) {
  const { parts, named } = timesOfDay(cron);
  parts.push(days(cron) || (named && !calendar ? t("every day") : ""));
  if (cron.months.length < 12) parts.push(t("in {months}", { months: listed(ranges(cron.months, monthName)) }));
  if (cron.years.length) parts.push(t("in {years}", { years: listed(ranges(cron.years)) }));
  if (calendar) parts.push(t("only on the days of calendar {calendar}", { calendar }));
  const said = parts.filter(Boolean);
  // Chinese goes from the largest unit down.
  const sentence = inChinese() ? said.reverse().join("，") : said.join(", ");
  return sentence[0].toUpperCase() + sentence.slice(1);
}

/** @param {Pick<Job, "cron" | "every" | "delay" | "at" | "after" | "when" | "timezone" | "calendar">} job */
export function trigger({ cron, every, delay, at, after, when, timezone, calendar }) {
  const days = calendar && [inChinese() ? "，" : ", ", t("only on the days of calendar {calendar}", { calendar })];
  if (cron) return h("code", null, cron);
  if (every) return [t("Every {span}", { span: every }), days];
  if (delay) return [t("{span} after each run ends", { span: delay }), days];
  if (at) return t("Once, at {time}", { time: civil(at, timezone) });
  if (after?.length) return t(AFTER[when ?? "succeeded"], { jobs: listed(after) });
  return t("By hand or by timers");
}

/**
 * In the job's zone, and beside it in the reader's where that differs.
 * @param {string[]} times
 * @param {string} zone
 */
export function nextTimes(times, zone) {
  const differs = times.some((time) => civil(time, zone) !== civil(time));
  /**
   * @param {string} time
   * @param {string} zone
   */
  const cell = (time, zone) => [h("span.quiet", null, weekday(time, zone), " "), civil(time, zone)];
  return h(
    "table.times",
    null,
    h(
      "thead",
      null,
      h(
        "tr",
        null,
        h("th", null, usable(zone)),
        h("th", null, differs ? t("Yours: {zone}", { zone: READER_ZONE }) : t("When")),
      ),
    ),
    h(
      "tbody",
      null,
      times.map((time) =>
        h(
          "tr",
          null,
          h("td", null, cell(time, zone)),
          h("td", null, differs ? cell(time, READER_ZONE) : relative(time)),
        ),
      ),
    ),
  );
}

/**
 * What `/v1/preview` takes of a job.
 * @param {Api["Job"]} job
 */
export function timing({ namespace, cron, dialect, every, at, start, end, timezone, calendar }) {
  return { namespace, cron, dialect, every, at, start, end, timezone, calendar };
}
