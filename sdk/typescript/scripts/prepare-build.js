// Removes the last build, so that none of its files is packed or tested, copies the licence, and generates
// the API's types.

import { copyFileSync, rmSync, writeFileSync } from "node:fs";
import { URL } from "node:url";
import openapi, { astToString } from "openapi-typescript";
import ts from "typescript";

// The fields that use all 64 bits. `parseAnswer` in src/json.ts makes them bigints.
const WIDE_FIELD = /\/(version|timer_version|fence)$/;

function transform(schema, { path }) {
  if (schema.format !== "int64" || !WIDE_FIELD.test(path)) return undefined;
  const bigint = ts.factory.createKeywordTypeNode(ts.SyntaxKind.BigIntKeyword);
  const nothing = ts.factory.createLiteralTypeNode(ts.factory.createNull());
  return schema.type.includes("null") ? ts.factory.createUnionTypeNode([bigint, nothing]) : bigint;
}

const root = new URL("..", import.meta.url);
for (const folder of ["build", "dist"]) rmSync(new URL(folder, root), { recursive: true, force: true });
// A link would not do, since npm packs none.
copyFileSync(new URL("../../LICENSE", root), new URL("LICENSE", root));
const types = await openapi(new URL("../../docs/openapi.json", root), { defaultNonNullable: false, transform });
const components = types.filter((declaration) => declaration.name?.escapedText === "components");
writeFileSync(new URL("src/openapi.ts", root), `// Generated from docs/openapi.json.\n${astToString(components)}`);
