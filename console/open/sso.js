// Single sign-on: the button on the sign-in page, and what follows when the provider sends the browser back.

import { asProblem, json } from "./api.js";
import { h, mount } from "./dom.js";
import { inChinese } from "./settings.js";

/** What follows is the page to open after signing in. */
const START = "#sign-on=";
/** What follows is the provider's answer. */
const ANSWER = "#answer=";
/** Only the tab that began a sign-in holds its ticket, so a link from elsewhere signs nobody in. */
const PENDING = "sign-on";

const chinese = {
  "Sign in with {}": "通过 {} 登录",
  "Could not sign in: {}": "登录失败：{}",
  "This tab did not begin that sign-in. Try again.": "此次登录并非从本标签页发起，请重试。",
  "Signed in as {}. Where will you work?": "已登录为 {}。请选择工作范围。",
  "To change this later, sign in again.": "如需更改，请重新登录。",
  "All namespaces": "全部命名空间",
};

/** @param {keyof typeof chinese} phrase */
const t = (phrase, value = "") => (inChinese() ? chinese[phrase] : phrase).replace("{}", () => value);

const state = { provider: /** @type {Api["SignInProvider"]} */ ({}), error: "", busy: false };

/** @param {() => Promise<unknown>} step */
async function attempt(step) {
  [state.busy, state.error] = [true, ""];
  try {
    await step();
  } catch (error) {
    state.error = t("Could not sign in: {}", asProblem(error).message);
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
  if (person.roles.length > 1) await new Promise((done) => mount(() => rolePage(person, done)));
}

/**
 * The console shows one role's reach at a time.
 * @param {Api["SignedIn"]} person
 * @param {(value: unknown) => void} done
 */
function rolePage({ name, roles }, done) {
  /** @type {(held: Api["NamespaceRole"], index: number) => Child} */
  const choice = ({ role, namespace }, index) =>
    h(
      "button",
      {
        type: "button",
        onclick: () => attempt(() => json("POST", "/v1/session", { query: { namespace: namespace ?? "*" } }).then(done)),
        created: (button) => index === 0 && button.focus(),
      },
      h("bdi", null, namespace ?? t("All namespaces")),
      h("span.hint", null, role),
    );
  return h(
    "main.sign-in",
    { key: "roles" },
    h(
      "form.card",
      null,
      h("h1.brand", null, h("img", { src: "/console/open/icon.svg", alt: "" }), "Quorate"),
      h("p", { style: { "overflow-wrap": "anywhere" } }, t("Signed in as {}. Where will you work?", name)),
      roles.map(choice),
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
      t("Sign in with {}", new URL(issuer).hostname),
    ),
    fault(),
  ];
}
