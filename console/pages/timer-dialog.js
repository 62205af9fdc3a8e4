// Setting a timer, or moving one. A put replaces the whole timer, so what was not typed is sent as the timer has it.

import { Shown, ask, invalid, refusal, toast } from "../dialogs.js";
import { READER_ZONE, between, civil, exactDuration, instant, isKnownZone, relative } from "../format.js";
import { Resource, find, read, write } from "../live.js";
import { idempotent, path } from "../open/api.js";
import { h } from "../open/dom.js";
import { t } from "../open/settings.js";
import { CLOCK_INPUT, field, notice, segments, soon, zoneList } from "../parts.js";
import { stateName } from "../terms.js";

const SCHEDULE = ["kind", "clock", "in", "cron", "timezone"];

/**
 * @param {Api["Timer"] | null | undefined} timer
 * @param {string} zone The job's.
 */
const fieldsOf = (timer, zone) => ({
  kind: timer?.cron ? "cron" : "at",
  clock: timer && !timer.cron ? civil(timer.at, zone).replace(" ", "T") : "",
  in: "",
  cron: timer?.cron ?? "",
  dialect: timer?.dialect ?? "",
  timezone: timer?.timezone ?? zone,
  // A timer that moves takes its expiry along, since one that stayed behind would stop it from firing.
  expires: timer?.expires && !timer.cron ? exactDuration(between(timer.at, timer.expires)) : "",
  payload: timer?.payload ?? "",
});

/**
 * @param {import("./job.js").Subject} subject
 * @param {string} zone The job's.
 * @param {Api["Timer"]} [moved]
 */
export function timerDialog({ route, namespace, reload }, zone, moved) {
  const form = { key: moved?.key ?? "", ...fieldsOf(moved, zone) };
  const [typed, headers] = [new Set(), idempotent()];
  const shownPending = new Shown(Boolean(moved));
  const address = () => route + path`/timers/${form.key}`;
  /** @param {Api["Timer"] | null} timer */
  const adopt = (timer) => {
    const hasSchedule = SCHEDULE.some((name) => typed.has(name));
    const isKept = (/** @type {string} */ name) =>
      typed.has(name) || (name === "kind" && hasSchedule) || (name === "clock" && typed.has("timezone"));
    Object.assign(form, Object.fromEntries(Object.entries(fieldsOf(timer, zone)).filter(([name]) => !isKept(name))));
    return timer;
  };
  /** @type {Resource<Api["Timer"] | null>} */
  const existing = new Resource(async () => {
    const { key } = form;
    const timer = key ? await find(address(), { namespace }) : null;
    return key === form.key ? adopt(timer) : null;
  });
  /**
   * @param {keyof typeof form} name
   * @param {string} text
   */
  const type = (name, text) => {
    form[name] = text;
    typed.add(name);
    if (name === "key") soon(() => existing.load());
  };
  /**
   * @param {keyof typeof form} name
   * @returns {Props}
   */
  const bound = (name) => ({ value: form[name], oninput: ({ target }) => type(name, target.value) });
  const ascii = (/** @type {keyof typeof form} */ name) => form[name].normalize("NFKC").trim() || undefined;

  /** @param {Api["Timer"] | null} timer */
  const schedule = async (timer) => {
    const [timezone, expires] = [ascii("timezone") ?? zone, ascii("expires")];
    if (form.kind === "in") return { in: ascii("in"), expires };
    if (form.kind === "cron") {
      const end = timer?.cron && timer.expires && between(timer.expires) < 0 ? timer.expires : undefined;
      return { cron: ascii("cron"), dialect: ascii("dialect"), timezone, expires: end };
    }
    if (timer && !timer.cron && !typed.has("clock") && !typed.has("timezone")) return { at: timer.at, expires };
    // A browser takes names such as CST, which mean several zones, so the node is asked.
    const { timezone: known } = await read("/v1/preview", { namespace, every: "1d", timezone });
    if (!isKnownZone(known)) throw invalid("timezone", t("This browser does not know that zone."));
    if (!form.clock) throw invalid("at", t("Fill this in."));
    return { at: instant(form.clock, known), expires };
  };
  const act = async () => {
    const timer = adopt(await find(address(), { namespace }));
    const warning = t("This timer is no longer pending. Confirm again to set it anew.");
    if (timer?.state !== "pending") shownPending.recheck(false, (wasPending) => wasPending && warning);
    const body = { ...(await schedule(timer)), payload: form.payload };
    /** @type {Api["Timer"]} */
    const now = await write("PUT", address(), { query: { namespace }, headers, body });
    await reload();
    if (now.state !== "pending")
      throw refusal(t("The timer will not fire from now on. Its state is: {state}", { state: stateName(now.state) }));
    toast(t("Timer {key} is due at {time}.", { key: now.key, time: `${civil(now.at, zone)} ${zone}` }));
  };

  const zoneField = () => [
    field(t("Time zone"), h("input", { list: "zones", placeholder: zone, ...bound("timezone") })),
    zoneList(),
  ];
  const clockFields = () => {
    const timezone = ascii("timezone") ?? zone;
    const at = form.clock && isKnownZone(timezone) && instant(form.clock, timezone);
    return [
      h(
        "div.pair",
        { key: "at" },
        field(
          t("Due"),
          h("input", {
            ...CLOCK_INPUT,
            required: true,
            // On the way to 2099 the year reads 0002, which is out of range.
            oninput: ({ target }) => type("clock", target.validity.valid ? target.value : ""),
            // Setting it while it is half typed would wipe the rest.
            updated: (input) =>
              input !== document.activeElement &&
              (input.validity.valid || (input.validity.valueMissing && !input.validity.badInput)) &&
              (input.value = form.clock),
          }),
          at && `${civil(at)} ${READER_ZONE} · ${relative(at)}`,
        ),
        zoneField(),
      ),
      at && between(at) > 0 && notice("late", t("That time has passed, so the timer fires at once.")),
    ];
  };
  const cronFields = () =>
    h(
      "div.pair",
      { key: "cron" },
      field(t("Cron expression"), h("input.mono", { required: true, placeholder: "0 9 * * *", ...bound("cron") })),
      zoneField(),
      field(
        t("Dialect"),
        h(
          "select",
          bound("dialect"),
          ["", "unix", "quartz", "spring"].map((value) => h("option", { value }, value || t("Automatic"))),
        ),
      ),
    );
  const waitField = () => field(t("Due in"), h("input", { required: true, placeholder: "30m", ...bound("in") }));
  /** @param {string} kind */
  const choose = (kind) => {
    form.kind = kind;
    typed.add("kind");
  };
  ask({
    title: moved ? t("Move timer") : t("Set a timer"),
    labels: {
      key: t("Key"),
      at: t("Due"),
      in: t("Due in"),
      cron: t("Cron expression"),
      dialect: t("Dialect"),
      timezone: t("Time zone"),
      expires: t("Start up to this late"),
      payload: t("Payload"),
    },
    body: () => [
      field(
        t("Key"),
        h("input", { required: true, disabled: Boolean(moved), ...bound("key") }),
        (moved || existing.value) && t("This timer exists. It keeps what you do not change here."),
      ),
      segments(
        t("Schedule"),
        form.kind,
        [
          ["at", t("At a time")],
          ["in", t("After a wait")],
          ["cron", t("Recurring")],
        ],
        choose,
      ),
      h(
        "div.stack",
        { key: form.kind },
        (form.kind === "at" ? clockFields : form.kind === "in" ? waitField : cronFields)(),
      ),
      form.kind !== "cron" &&
        h(
          "div",
          { key: "expires" },
          field(t("Start up to this late"), h("input", { placeholder: t("No limit"), ...bound("expires") })),
        ),
      field(t("Payload"), h("textarea.mono", bound("payload"))),
    ],
    confirm: t("Set timer"),
    act,
  });
}
