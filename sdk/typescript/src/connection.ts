/** Where the cluster is and how to be let in, from options or else the environment. */

import { readFileSync } from "node:fs";

export interface ConnectionOptions {
  /** The nodes' URLs, as a list or with commas between. The default is `QUORATE_SERVER`. */
  servers?: string | readonly string[] | undefined;
  /** The default is `QUORATE_TOKEN`. */
  token?: string | undefined;
  /**
   * What `quorate ca` prints, which is then the only CA trusted. The default is the content of the file that
   * `QUORATE_CA` names, or else the CAs of Node.js.
   */
  ca?: string | Uint8Array | undefined;
  /** The default is `QUORATE_NAMESPACE`, or else the token's, or else `default`. */
  namespace?: string | undefined;
}

/** It is plain data, so that a thread can be given it. */
export interface Connection {
  servers: string[];
  token: string;
  ca: string | undefined;
  namespace: string | undefined;
  /** Holds the index of the node in use, in memory that threads share. */
  nodeInUse: Int32Array;
}

export function resolveConnection(options: ConnectionOptions): Connection {
  const listed = options.servers ?? required("QUORATE_SERVER", "servers");
  const servers = (typeof listed === "string" ? listed.split(",") : listed).map((url) => url.trim()).filter(Boolean);
  if (servers.length === 0) throw new TypeError("the list of servers is empty");
  servers.forEach(checkUrl);
  const token = (options.token ?? required("QUORATE_TOKEN", "token")).trim();
  if (!/^[!-~]+$/.test(token)) throw new TypeError("the token is empty, or has characters that no token has");
  const nodeInUse = new Int32Array(new SharedArrayBuffer(Int32Array.BYTES_PER_ELEMENT));
  nodeInUse[0] = Math.floor(Math.random() * servers.length);
  return {
    servers,
    token,
    ca: servers.some((url) => /^https:/i.test(url)) ? readCa(options.ca) : undefined,
    namespace: options.namespace ?? variable("QUORATE_NAMESPACE"),
    nodeInUse,
  };
}

function checkUrl(text: string): void {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.username || url?.password) throw new TypeError("a server's URL cannot hold a user or a password");
  if (url?.protocol !== "http:" && url?.protocol !== "https:") {
    throw new TypeError(`the server "${text}" is not a URL such as https://db1.example.com:7701`);
  }
}

function readCa(given: ConnectionOptions["ca"]): string | undefined {
  const file = variable("QUORATE_CA");
  const content = given ?? (file === undefined ? undefined : readFileSync(file));
  if (content === undefined) return undefined;
  const pem = Buffer.from(content).toString();
  if (!pem.includes("-----BEGIN CERTIFICATE-----")) {
    const source = given === undefined ? "the file that QUORATE_CA names" : "the option `ca`";
    throw new TypeError(`${source} must hold a certificate, as \`quorate ca\` prints it`);
  }
  return pem;
}

function variable(name: string): string | undefined {
  return process.env[name]?.trim() || undefined;
}

function required(name: string, option: string): string {
  const value = variable(name);
  if (value === undefined) throw new TypeError(`set ${name}, or pass the option \`${option}\``);
  return value;
}
