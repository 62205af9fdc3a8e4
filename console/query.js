// A page's filters and its place in a list are kept in the address, so that a link shares them and Back finds them.

import { address } from "./open/api.js";

/** The address as its route and its query. */
export function here() {
  const [route, search] = location.hash.split(/\?(.*)/);
  return { route: route || "#/", query: Object.fromEntries(new URLSearchParams(search)) };
}

/** @param {Query} change An empty value takes its name out of the address. */
export function showQuery(change) {
  const { route, query } = here();
  history.replaceState(null, "", address(route, { ...query, ...change }));
}
