// Converts between input text and JSON values. The service validates them.

/** Returns a number only if that is lossless: `007` and a 20-digit identifier stay strings. */
function parseValue(text) {
  const number = Number(text);
  return Number.isFinite(number) && String(number) === text.trim() ? number : text;
}

/** For a quantity, whose spelling has no meaning: `1.40` is 1.4. Other text is returned as it is. */
export function parseNumber(text) {
  const isDecimal = /^\s*[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?\s*$/i.test(text);
  const number = Number(text);
  const losesDigits = /^\s*[+-]?\d+\s*$/.test(text) && !Number.isSafeInteger(number);
  return isDecimal && Number.isFinite(number) && !losesDigits ? number : text;
}

/** The JSON value of `text` in a model's field. */
export function parseCell(text, { type, role, levels }) {
  const level = levels?.find((item) => String(item) === text);
  if (level !== undefined) return level;
  if (type === "text" || type === "date") return text;
  if (type === "boolean" && /^(true|false)$/.test(text)) return text === "true";
  const isQuantity = isNumericType(type) && !["id", "subject", "cluster"].includes(role);
  return isQuantity ? parseNumber(text) : parseValue(text);
}

export const isNumericType = (type) => type === "number" || type === "integer";

/**
 * Items are delimited by commas or semicolons, and numbers also by spaces. An item that contains a
 * delimiter is double-quoted, as in CSV. Enclosing brackets, as in error messages, are removed.
 */
export function parseList(text) {
  const inner = text.trim().replace(/^\[(.*)\]$/s, "$1");
  return [...inner.matchAll(/\s*(?:"((?:[^"]|"")*)"\s*(?=[,;]|$)|([^,;]+))/g)]
    .flatMap(
      ([, quoted, unquoted]) => quoted?.replaceAll('""', '"') ?? parseUnquoted(unquoted.trim()),
    )
    .filter((item) => item !== "");
}

function parseUnquoted(text) {
  const tokens = text.split(/\s+/);
  return (tokens.every((token) => Number.isFinite(Number(token))) ? tokens : [text]).map(
    parseValue,
  );
}

export function formatList(items) {
  const isSafeUnquoted = (item) =>
    typeof item !== "string" || (parseList(item)[0] === item && !/["[]/.test(item));
  const quoteItem = (item) => `"${item.replaceAll('"', '""')}"`;
  return items.map((item) => (isSafeUnquoted(item) ? item : quoteItem(item))).join(", ");
}

/** A `min` or `max` as text: a constant, a column's name, or JSON for an offset or a list. */
export function formatBounds(bounds) {
  if (bounds == null || typeof bounds !== "object") return bounds;
  const isName = bounds.column && !bounds.offset && parseNumber(bounds.column) === bounds.column;
  return isName ? bounds.column : JSON.stringify(bounds);
}

/** The inverse of `formatBounds`, for a value that `parseNumber` has read. */
export function parseBounds(value, columnNames) {
  if (columnNames.includes(value)) return { column: value };
  if (typeof value !== "string" || !/^\s*[[{]/.test(value)) return value;
  try {
    return JSON.parse(value);
  } catch {
    return value; // the service's error names the column and the rule
  }
}

/**
 * Returns a record for each line after the header, whose names take the spelling of
 * `fields`. Cells are delimited by tabs, semicolons or commas, and may be quoted as in CSV.
 */
export function parseRows(text, fields) {
  const lines = `${text.replace(/^\s*\n|\n\s*$/g, "")}\n`;
  const header = lines.slice(0, lines.indexOf("\n")).replace(/"[^"]*"/g, "");
  const delimiter = ["\t", ";"].find((mark) => header.includes(mark)) ?? ",";
  const cell = new RegExp(`(?:"((?:[^"]|"")*)"|([^${delimiter}\\n]*))([${delimiter}\\n])`, "g");
  const rows = [[]];
  for (const [, quoted, plain, end] of lines.matchAll(cell)) {
    rows.at(-1).push(quoted?.replaceAll('""', '"') ?? plain.trim());
    if (end === "\n") rows.push([]);
  }
  const [names = [], ...body] = rows.filter((row) => row.some(Boolean));
  const findField = (name) =>
    fields.find((field) => field.name === name) ??
    fields.find((field) => field.name.toLowerCase() === name.toLowerCase());
  const columns = names.map((name) => findField(name) ?? { name, type: "text" });
  return body.map((row, index) => {
    if (row.length > columns.length) {
      throw new Error(
        `Row ${index + 1} has ${row.length} cells, but there are ${columns.length} names.`,
      );
    }
    return Object.fromEntries(
      columns.map((field, column) => [
        field.name,
        row[column] ? parseCell(row[column], field) : null,
      ]),
    );
  });
}
