// Issuing and revoking tokens.

import { ask } from "../dialogs.js";
import { between } from "../format.js";
import { Paged, may } from "../live.js";
import { json, path } from "../open/api.js";
import { h } from "../open/dom.js";
import { t } from "../open/settings.js";
import { ago, badge, bound, command, empty, field, heading, loaded, pager, table } from "../parts.js";
import { roleName } from "../terms.js";

const ROLES = ["read", "operator", "app", "worker", "admin"];
const ROWS = 50;

/** @returns {Page} */
export function tokensPage() {
  /** @type {Paged<Listed<Api["Token"]>>} */
  const tokens = new Paged("/v1/tokens", () => ({ limit: ROWS }));
  const load = () => tokens.load();
  const none = () =>
    empty(
      t("No token has been issued"),
      h("p", null, t("Give each person and application its own, with the least role that works.")),
    );
  return {
    title: () => t("Tokens"),
    load,
    view: () => [
      heading(t("Tokens"), null, may.govern() && command(t("New token"), () => issue(load), "primary")),
      h(
        "section.card",
        null,
        loaded(tokens, ({ items }) => (items.length ? list(items, load) : none())),
        pager(tokens),
      ),
    ],
  };
}

/** @param {() => Promise<unknown>} reload */
function issue(reload) {
  const form = { name: "", role: "read", namespace: "", group: "", expires: "90d" };
  const act = async () => {
    /** @type {Api["IssuedToken"]} */
    const { token } = await json("POST", "/v1/tokens", {
      body: {
        ...form,
        namespace: form.namespace || null,
        group: (form.role === "app" && form.group) || null,
        expires: form.expires || null,
      },
    });
    const text = () => h("textarea.mono", { readonly: true, value: token, created: (area) => area.select() });
    ask({ title: form.name, body: () => field(t("Token"), text(), t("Copy it now. It is not shown again.")) });
    await reload();
  };
  ask({
    title: t("New token"),
    body: () => [
      field(t("Name"), h("input", { required: true, ...bound(form, "name") })),
      field(
        t("Role"),
        h(
          "select",
          bound(form, "role"),
          ROLES.map((role) => h("option", { value: role }, role)),
        ),
        roleName(form.role),
      ),
      form.role === "app" && field(t("Group"), h("input", { placeholder: t("All"), ...bound(form, "group") })),
      h(
        "div.pair",
        null,
        field(t("Namespace"), h("input", { placeholder: t("All namespaces"), ...bound(form, "namespace") })),
        field(t("Expires in"), h("input", { placeholder: t("Never"), ...bound(form, "expires") })),
      ),
    ],
    confirm: t("Create"),
    act,
  });
}

/**
 * @param {Api["Token"][]} tokens
 * @param {() => Promise<unknown>} reload
 */
function list(tokens, reload) {
  /** @param {string} name */
  const revoke = (name) =>
    ask({
      title: `${t("Revoke")}: ${name}`,
      body: () => h("p", null, t("It stops working on every node at once, and so do its console sessions.")),
      confirm: t("Revoke"),
      grave: true,
      act: () => json("DELETE", path`/v1/tokens/${name}`).then(reload),
    });
  return table(tokens, (token) => token.name, [
    [t("Name"), "fill", (token) => h("bdi.name", null, token.name)],
    [t("Role"), "", (token) => h("code.tag", { title: roleName(token.role) }, token.role)],
    [t("Namespace"), "short roomy", (token) => token.namespace ?? h("span.quiet", null, t("All"))],
    [t("Group"), "short roomy", (token) => token.group ?? ""],
    [
      t("Expires"),
      "",
      ({ expires_at: time }) => (!time ? t("Never") : between(time) < 0 ? ago(time) : badge("expired")),
    ],
    [
      t("Created"),
      "quiet roomy short",
      (token) => token.created_at && [ago(token.created_at), " · ", token.created_by],
    ],
    ["", "number", (token) => command(t("Revoke"), () => revoke(token.name), "small wary")],
  ]);
}
