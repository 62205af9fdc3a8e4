// Plain JSON values.

/** @typedef {Record<string, any>} Table */

/**
 * The order of a table's fields does not count.
 * @param {unknown} one
 * @param {unknown} other
 */
export const same = (one, other) => canonical(one) === canonical(other);

/** @param {unknown} value */
const canonical = (value) =>
  JSON.stringify(value, (_, each) =>
    isTable(each) ? Object.fromEntries(Object.entries(each).sort(([one], [other]) => (one < other ? -1 : 1))) : each,
  );

/**
 * @param {Table} table
 * @param {string[]} names
 * @returns {Table}
 */
export const without = (table, names) =>
  Object.fromEntries(Object.entries(table).filter(([name]) => !names.includes(name)));

/** @param {unknown} value */
export const isTable = (value) => Boolean(value) && typeof value === "object" && !Array.isArray(value);
