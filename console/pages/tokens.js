// Issuing and revoking tokens.

import { ask, refusal } from "../dialogs.js";
import { between } from "../format.js";
import { Paged, Resource, may, readAll, write } from "../live.js";
import { idempotent, path } from "../open/api.js";
import { h } from "../open/dom.js";
import { t } from "../open/settings.js";
import { ago, badge, bound, command, empty, field, heading, loaded, pager, table } from "../parts.js";
import { roleName } from "../terms.js";

const ROLES = ["read", "operator", "app", "worker", "admin"];
const ROWS = 50;

/** No name holds a slash, so this is no namespace. */
const ANOTHER = "/";

/**
 * @param {Record<string, string>} query
 * @returns {Page}
 */
export function tokensPage({ page = "" }) {
  /** @type {Paged<Listed<Api["Token"]>>} */
  const tokens = new Paged("/v1/tokens", () => ({ limit: ROWS }), page);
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
      heading(t("Tokens"), null, may.administerCluster() && command(t("New token"), () => issue(load), "primary")),
      h(
        "section.card",
        null,
        loaded(tokens, ({ items }) => (items.length ? list(items, load) : none())),
        pager(tokens),
      ),
    ],
  };
}

/**
 * @param {string} name
 * @param {string} token
 */
function reveal(name, token) {
  let outcome = "";
  const copy = async () => {
    // Over plain HTTP a page has no clipboard, but it can still copy its selection.
    document.querySelector("textarea")?.select();
    const written = navigator.clipboard?.writeText(token).then(
      () => true,
      () => false,
    );
    outcome =
      (await written) || document.execCommand("copy") ? t("Copied") : t("The browser refused. Copy it by hand.");
  };
  const text = () => h("textarea.mono", { readonly: true, value: token, created: (area) => area.select() });
  ask({
    title: name,
    body: () => [
      field(t("Token"), text(), t("Copy it now. It is not shown again.")),
      h(
        "div.row",
        null,
        h("button", { type: "button", onclick: copy }, t("Copy")),
        h("span.hint", { role: "status" }, outcome),
      ),
    ],
  });
}

/** @param {() => Promise<unknown>} reload */
function issue(reload) {
  const form = { name: "", role: "read", namespace: "", another: "", group: "", expires: "90d" };
  /** @type {Resource<string[]>} */
  const namespaces = new Resource(() => readAll("/v1/namespaces"));
  let [headers, sent] = [idempotent(), ""];
  const act = async () => {
    const body = {
      name: form.name,
      role: form.role,
      namespace: form.namespace === ANOTHER ? form.another : form.namespace || null,
      group: (form.role === "app" && form.group) || null,
      expires: form.expires.normalize("NFKC") || null,
    };
    // A key that is sent again gives the first token, whatever has been changed since.
    if (JSON.stringify(body) !== sent) [headers, sent] = [idempotent(), JSON.stringify(body)];
    /** @type {Api["IssuedToken"]} */
    const { token } = await write("POST", "/v1/tokens", { headers, body });
    reveal(body.name, token);
    await reload();
  };
  const namespace = () =>
    h(
      "select",
      bound(form, "namespace"),
      h("option", { value: "" }, t("All namespaces")),
      namespaces.value?.map((value) => h("option", { key: value, value }, value)),
      h("option", { key: ANOTHER, value: ANOTHER }, t("One that has no jobs yet…")),
    );
  namespaces.load();
  ask({
    title: t("New token"),
    labels: {
      name: t("Name"),
      role: t("Role"),
      namespace: t("Namespace"),
      group: t("Group"),
      expires: t("Expires in"),
    },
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
        field(t("Namespace"), namespace()),
        field(t("Expires in"), h("input", { placeholder: t("Never"), ...bound(form, "expires") })),
      ),
      form.namespace === ANOTHER &&
        field(t("New namespace"), h("input", { required: true, ...bound(form, "another") })),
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
  /** @param {Api["Token"]} shown */
  const revoke = ({ name, created_at }) =>
    ask({
      title: `${t("Revoke")}: ${name}`,
      body: () => h("p", null, t("It stops working on every node at once, and so do its console sessions.")),
      confirm: t("Revoke"),
      destructive: true,
      async act() {
        /** @type {Api["Token"] | undefined} */
        const now = (await readAll("/v1/tokens")).find((token) => token.name === name);
        const isShown = now?.created_at === created_at;
        if (isShown) await write("DELETE", path`/v1/tokens/${name}`);
        await reload();
        if (now && !isShown)
          throw refusal(t("It was revoked meanwhile. The token that has this name now was left alone."));
      },
    });
  return table(tokens, (token) => token.name, [
    [
      t("Name"),
      "fill",
      ({ name, role, namespace, group }) => [
        h("bdi.name", null, name),
        h("p.hint.narrow", null, [role, namespace ?? t("All namespaces"), group].filter(Boolean).join(" · ")),
      ],
    ],
    [t("Role"), "roomy", (token) => h("code.tag", { title: roleName(token.role) }, token.role)],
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
    ["", "number", (token) => command(t("Revoke"), () => revoke(token), "small danger-text")],
  ]);
}
