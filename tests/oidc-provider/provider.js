// A real OpenID provider on loopback, for tests/browser/test_sign_on.py. Each start makes a new signing key.
// Usage: node provider.js PORT REDIRECT_URI. It ends when its standard input closes.

import { generateKeyPairSync, randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

import Provider from "oidc-provider";

const [port, redirectUri] = process.argv.slice(2);
const GROUPS = { admin: ["platform"], clerk: ["staff", "billing"], guest: ["visitors"] };
// The library's own pages load a font from the internet.
const FORM = `<!doctype html><title>Provider</title><form method="post">
  <label>Account <input name="account" autofocus></label> <button>Continue</button>
  <button name="cancel">Cancel</button></form>`;

const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [{ client_id: "quorate", client_secret: "a secret: 100% +&", redirect_uris: [redirectUri] }],
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  cookies: { keys: [randomUUID()] },
  pkce: { required: () => true },
  features: { devInteractions: { enabled: false } },
  claims: { openid: ["sub"], email: ["email"], profile: ["name"], groups: ["groups"] },
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({ sub, email: `${sub}@example.com`, groups: GROUPS[sub] }),
  }),
  renderError: (context, error) => (context.body = JSON.stringify(error)),
});

async function interact(request, response) {
  if (request.method === "GET") return response.setHeader("Content-Type", "text/html").end(FORM);
  const form = new URLSearchParams(await text(request));
  if (form.has("cancel")) return provider.interactionFinished(request, response, { error: "access_denied" });
  const { params } = await provider.interactionDetails(request, response);
  const accountId = form.get("account");
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  return provider.interactionFinished(request, response, result);
}

const serve = provider.callback();
createServer((request, response) => {
  if (request.url === "/favicon.ico") response.writeHead(204).end();
  else if (request.url.startsWith("/interaction/")) interact(request, response);
  else serve(request, response);
}).listen(Number(port), "127.0.0.1", () => console.log("listening"));
process.stdin.on("end", () => process.exit()).resume();
