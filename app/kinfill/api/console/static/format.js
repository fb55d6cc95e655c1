// Formats numbers, timestamps and labels for display.

const LOCALE = "en-GB";

export const formatInteger = (number) => number.toLocaleString(LOCALE);
export const formatCount = (number, noun, plural = `${noun}s`) =>
  `${formatInteger(number)} ${number === 1 ? noun : plural}`;

/** Returns 0% only for exactly 0, and 100% only for exactly 1. */
export function formatPercent(fraction) {
  if (fraction > 0 && fraction < 0.005) return "<1%";
  if (fraction < 1 && fraction >= 0.995) return ">99%";
  return `${formatInteger(Math.round(fraction * 100))}%`;
}

/** Rounds a number to `digits` significant digits, but never its integer part. */
export function formatValue(value, digits = 4) {
  if (typeof value !== "number") return String(value);
  const magnitude = Math.abs(value);
  if (magnitude >= 1e12 || (magnitude > 0 && magnitude < 1e-4)) return value.toExponential(2);
  const rounded = magnitude < 10 ** digits ? Number(value.toPrecision(digits)) : Math.round(value);
  return magnitude < 10_000 ? String(rounded) : rounded.toLocaleString(LOCALE);
}

export const formatTimestamp = (iso) =>
  new Date(iso).toLocaleString(LOCALE, { dateStyle: "medium", timeStyle: "short" });

export const formatLabel = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");

export const formatVersionLabel = ({ name, version }) => `${name}@${version}`;

/** Splits `text` into strings, and `renderCode(span)` for each backtick-delimited span. */
export const mapCodeSpans = (text, renderCode) =>
  text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? renderCode(part) : part));

/** Returns a function that adds a field's label to its name, as a code alone says little. */
export function createFieldNamer(fields) {
  const labels = new Map(fields.map(({ name, label }) => [name, label]));
  return (name) => (labels.get(name) ? `${labels.get(name)} (${name})` : name);
}
