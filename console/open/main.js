// Signs the reader in, and then loads the rest of the console.

import { asProblem, json } from "./api.js";
import { h, mount } from "./dom.js";
import { applySettings, preferences, t } from "./settings.js";
import { resumeSingleSignOn, singleSignOn } from "./sso.js";

const LINK = "#token=";

const form = { token: "", error: "", busy: false };

/** @param {string} token */
async function signIn(token) {
  form.busy = true;
  try {
    // A header cannot carry any text, and no token holds a character that this changes.
    await json("POST", "/v1/session", { headers: { Authorization: `Bearer ${encodeURI(token.trim())}` } });
    return true;
  } catch (error) {
    const { code, message } = asProblem(error);
    form.error =
      code === "unauthorized" ? t("That token is not this cluster's, or it has expired or been revoked.") : message;
    return false;
  } finally {
    form.busy = false;
  }
}

async function enter() {
  const me = await json("GET", "/v1/me").catch((error) => {
    const { code, message } = asProblem(error);
    if (code !== "unauthorized") form.error = message;
    else form.error ||= whySignedOut();
  });
  if (!me) return mount(signInPage);
  form.token = "";
  // Loading afresh leaves nothing of the cluster in memory. Once, since an unsaved edit may refuse it.
  addEventListener("signedout", () => location.reload(), { once: true });
  const sheet = Object.assign(document.createElement("link"), { rel: "stylesheet", href: "/console/styles/all.css" });
  const styled = new Promise((resolve, reject) => Object.assign(sheet, { onload: resolve, onerror: reject }));
  document.head.append(sheet);
  await Promise.all([import("../app.js"), styled]).then(
    ([{ start }]) => start(me),
    () => mount(unloadedPage),
  );
}

/** A tab notes when its session is due to end, and forgets that if the reader signs out. */
function whySignedOut() {
  const end = sessionStorage.getItem("session");
  if (end === null) return "";
  return Date.parse(end) <= Date.now()
    ? t("Your session has ended, because its time ran out.")
    : t("Your session has ended. It was signed out or ran out, or its token was revoked.");
}

/** A browser remembers that an import failed, so only a reload tries it again. */
const unloadedPage = () =>
  h(
    "main.sign-in",
    null,
    h("p.fault", { role: "alert" }, t("Part of the console did not load.")),
    h("button.primary", { onclick: () => location.reload() }, t("Reload")),
  );

function signInPage() {
  /** @param {Event} event */
  const onsubmit = async (event) => {
    event.preventDefault();
    if (await signIn(form.token)) await enter();
  };
  const signOn = singleSignOn();
  return h(
    "main.sign-in",
    null,
    h(
      "form.card",
      { onsubmit },
      h("h1.brand", null, h("img", { src: "/console/open/icon.svg", alt: "" }), "Quorate"),
      signOn,
      h(
        "label.field",
        null,
        h("span", null, t("Token")),
        h("input.mono", {
          type: "password",
          required: true,
          autocomplete: "current-password",
          value: form.token,
          oninput: (event) => (form.token = event.target.value),
          created: (input) => input.focus(),
        }),
      ),
      form.error && h("p.fault", { role: "alert" }, form.error),
      h("button", { class: !signOn && "primary", disabled: form.busy }, t("Sign in")),
      h("p.hint", null, t("An admin can issue you one. On a node, this prints the admin's own:")),
      h("code.hint", null, "quorate token --config n1.toml"),
    ),
    h("div.row", null, preferences()),
  );
}

document.getElementById("unloaded")?.remove();
applySettings();
await resumeSingleSignOn();
// A link that is opened in a tab of the console changes only the fragment.
addEventListener("hashchange", () => location.hash.startsWith(LINK) && location.reload());
const linked = location.hash.startsWith(LINK) && location.hash.slice(LINK.length);
if (linked !== false) history.replaceState(null, "", "/#/");
if (linked === false || (await signIn(linked))) await enter();
else mount(signInPage);
