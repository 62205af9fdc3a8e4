// A real OpenID provider on loopback, for tests/browser/test_sign_on.py. Each start makes a new signing key.
// Usage: node provider.js PORT REDIRECT_URI. It ends when its standard input closes.

import { Buffer } from "node:buffer";
import { generateKeyPairSync, randomUUID, sign } from "node:crypto";
import { createServer } from "node:http";
import process from "node:process";
import { text } from "node:stream/consumers";

import Provider from "oidc-provider";

const [port, redirectUri] = process.argv.slice(2);
const GROUPS = { admin: ["platform"], clerk: ["staff", "billing"], guest: ["visitors"] };
// The library's own pages load a font from the internet.
const FORM = `<!doctype html><title>Provider</title><form method="post">
  <label>Account <input name="account" autofocus></label> <button>Continue</button>
  <button name="cancel">Cancel</button></form>`;

const newKey = () => generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey;
const privateKey = newKey();
// These accounts would be admins, but each gets an ID token with one thing wrong. `re-signed` has nothing wrong, and so
// shows that signing a token again does not spoil it.
const FAULTS = {
  "re-signed": {},
  "wrong-issuer": { claims: { iss: "https://other.example.com" } },
  "wrong-audience": { claims: { aud: "other" } },
  "wrong-nonce": { claims: { nonce: "other" } },
  "wrong-signature": { key: newKey() },
  expired: { claims: { exp: Math.floor(Date.now() / 1000) - 1 } },
};

const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [{ client_id: "quorate", client_secret: "a secret: 100% +&", redirect_uris: [redirectUri] }],
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  cookies: { keys: [randomUUID()] },
  pkce: { required: () => true },
  features: { devInteractions: { enabled: false } },
  claims: { openid: ["sub"], email: ["email"], profile: ["name"], groups: ["groups"] },
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({ sub, email: `${sub}@example.com`, groups: GROUPS[sub in FAULTS ? "admin" : sub] }),
  }),
  renderError: (context, error) => (context.body = JSON.stringify(error)),
});

function withFault(idToken) {
  const [header, payload] = idToken.split(".");
  const claims = JSON.parse(Buffer.from(payload, "base64url"));
  const fault = FAULTS[claims.sub];
  if (!fault) return idToken;
  const signed = `${header}.${Buffer.from(JSON.stringify({ ...claims, ...fault.claims })).toString("base64url")}`;
  return `${signed}.${sign("sha256", Buffer.from(signed), fault.key ?? privateKey).toString("base64url")}`;
}

provider.use(async (context, next) => {
  await next();
  if (context.body?.id_token) context.body.id_token = withFault(context.body.id_token);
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
