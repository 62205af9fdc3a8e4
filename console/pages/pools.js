// Pools, and how full each is.

import { ask, refusal } from "../dialogs.js";
import { wholeNumber } from "../format.js";
import { Paged, may, readAll, write } from "../live.js";
import { address, path } from "../open/api.js";
import { h } from "../open/dom.js";
import { t } from "../open/settings.js";
import { bound, card, command, empty, field, gauge, loaded, pager, table } from "../parts.js";

const ROWS = 50;

export function poolsCard() {
  /** @type {Paged<Listed<Api["Pool"]>>} */
  const pools = new Paged("/v1/pools", () => ({ limit: ROWS }));
  const load = () => pools.load();

  /** @param {Api["Pool"]} [shown] Left out for a new one. */
  const edit = (shown) => {
    const form = { name: shown?.name ?? "", size: String(shown?.size ?? "") };
    const labels = { name: t("Name"), size: t("Most attempts at once") };
    ask({
      title: shown ? t("Edit {job}", { job: shown.name }) : t("New pool"),
      labels,
      body: () => [
        !shown && field(labels.name, h("input", { required: true, ...bound(form, "name") })),
        field(
          labels.size,
          h("input", { required: true, inputmode: "numeric", ...bound(form, "size") }),
          t("A smaller limit stops no attempt. Others wait until enough have ended."),
        ),
      ],
      confirm: shown ? t("Save") : t("Create"),
      async act() {
        const size = wholeNumber(form.size);
        /** @type {Api["Pool"] | undefined} */
        const now = (await readAll("/v1/pools")).find((pool) => pool.name === form.name);
        if (shown && !now) throw refusal(t("It has been deleted meanwhile."));
        if (!shown && now && now.size !== size) throw refusal(t("That name is taken."));
        if (size !== shown?.size) await write("PUT", path`/v1/pools/${form.name}`, { body: { size } });
        await load();
      },
    });
  };
  /** @param {Api["Pool"]} pool */
  const remove = ({ name }) =>
    ask({
      title: t("Delete {job}", { job: name }),
      body: () => h("p", null, t("A pool can be deleted only if no job uses it.")),
      confirm: t("Delete"),
      destructive: true,
      act: () => write("DELETE", path`/v1/pools/${name}`).then(load),
    });
  /** @param {Api["Pool"][]} items */
  const list = (items) =>
    table(items, (pool) => pool.name, [
      [
        t("Name"),
        "fill",
        ({ name }) =>
          h("a.name", { href: address("#/jobs", { pool: name }), title: t("Its jobs") }, h("bdi", null, name)),
      ],
      [t("Attempts"), "number", (pool) => gauge(pool.used, pool.size)],
      may.administerCluster() && [
        "",
        "number",
        (pool) =>
          h(
            "div.tools",
            null,
            command(t("Edit"), () => edit(pool), "small"),
            command(t("Delete"), () => remove(pool), "small danger-text"),
          ),
      ],
    ]);
  const view = () =>
    card(
      t("Pools"),
      may.administerCluster() && command(t("New pool"), () => edit(), "small"),
      loaded(pools, ({ items }) => (items.length ? list(items) : empty(t("There are no pools")))),
      pager(pools),
    );
  return { load, view };
}
