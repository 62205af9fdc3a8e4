// Single sign-on: the button on the sign-in page, and what follows when the provider sends the browser back.

import { asProblem, json } from "./api.js";
import { h, mount } from "./dom.js";
import { t } from "./settings.js";

/** What follows is the page to open after signing in. */
const START = "#sign-on=";
/** What follows is the provider's answer. */
const ANSWER = "#answer=";
/** Only the tab that began a sign-in holds its ticket, so a link from elsewhere signs nobody in. */
const PENDING = "sign-on";

const state = { provider: /** @type {Api["SignInProvider"]} */ ({}), error: "", busy: false };

/** @param {() => Promise<unknown>} step */
async function attempt(step) {
  [state.busy, state.error] = [true, ""];
  try {
    await step();
  } catch (error) {
    state.error = t("Could not sign in: {cause}", { cause: asProblem(error).message });
  } finally {
    state.busy = false;
  }
}

const fault = () => state.error && h("p.fault", { role: "alert", style: { "overflow-wrap": "anywhere" } }, state.error);

/** @param {string} page A fragment, or nothing. */
const show = (page) => history.replaceState(null, "", page.startsWith("#/") ? `/${page}` : "/#/");

async function start() {
  /** @type {Api["StartedSignIn"]} */
  const { url, ticket } = await json("POST", "/v1/oidc/start", { body: { client: "console" } });
  sessionStorage.setItem(PENDING, JSON.stringify({ ticket, page: location.hash }));
  location.assign(url);
}

/** @param {string} answer */
async function finish(answer) {
  const { ticket, page = "" } = JSON.parse(sessionStorage.getItem(PENDING) ?? "{}");
  sessionStorage.removeItem(PENDING);
  show(page);
  if (!ticket) return (state.error = t("This tab did not begin that sign-in. Try again."));
  /** @type {Api["SignedIn"]} */
  const person = await json("POST", "/v1/oidc/finish", { body: { ticket, answer } });
  const namespaces = [...new Set(person.roles.map(({ namespace }) => namespace))];
  if (namespaces.length > 1) await new Promise((done) => mount(() => rolePage(person, namespaces, done)));
}

/**
 * The console shows one role's reach at a time.
 * @param {Api["SignedIn"]} person
 * @param {Api["NamespaceRole"]["namespace"][]} namespaces
 * @param {(value: unknown) => void} done
 */
function rolePage({ name, roles }, namespaces, done) {
  /** @type {(namespace: Api["NamespaceRole"]["namespace"], index: number) => Child} */
  const choice = (namespace, index) =>
    h(
      "button",
      {
        type: "button",
        onclick: () =>
          attempt(() => json("POST", "/v1/session", { query: { namespace: namespace ?? "*" } }).then(done)),
        created: (button) => index === 0 && button.focus(),
      },
      h("bdi", null, namespace ?? t("All namespaces")),
      h("span.hint", null, roles.flatMap((held) => (held.namespace === namespace ? held.role : [])).join(", ")),
    );
  return h(
    "main.sign-in",
    { key: "roles" },
    h(
      "form.card",
      null,
      h("h1.brand", null, h("img", { src: "/console/open/icon.svg", alt: "" }), "Quorate"),
      h("p", { style: { "overflow-wrap": "anywhere" } }, t("Signed in as {name}. Where will you work?", { name })),
      namespaces.map(choice),
      fault(),
      h("p.hint", null, t("To change this later, sign in again.")),
    ),
  );
}

/** Learns whether the node has a provider, and goes on with the sign-in that the address is part of. */
export async function resumeSingleSignOn() {
  // The next call reports a node that does not answer.
  state.provider = await json("GET", "/v1/oidc").catch(() => ({}));
  const { hash } = location;
  if (hash.startsWith(ANSWER)) await attempt(() => finish(hash.slice(ANSWER.length)));
  if (hash.startsWith(START)) {
    show(`#${hash.slice(START.length)}`);
    await attempt(start);
  }
}

/** The button, if the node has a provider. */
export function singleSignOn() {
  const { issuer, console_url: home } = state.provider;
  if (!issuer || !home) return null;
  const { origin } = new URL(home);
  // The provider sends the browser back to that origin, so the ticket must be kept there.
  const onclick = () =>
    origin === location.origin ? attempt(start) : location.assign(`${origin}/${START}${location.hash.slice(1)}`);
  // The token's field takes the focus as it is drawn, so this waits until that is over.
  const created = (/** @type {HTMLElement} */ button) => queueMicrotask(() => button.focus());
  return [
    h(
      "button.primary",
      { type: "button", disabled: state.busy, onclick, created },
      t("Sign in with {host}", { host: new URL(issuer).hostname }),
    ),
    fault(),
  ];
}
