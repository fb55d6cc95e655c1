// Rewrites the API's errors, which address JSON, in the terms of a form.

import { formatLabel } from "./format.js";

const ROW_MEMBERS = ["records", "history"];

export function splitPointer(pointer) {
  const unescapeSegment = (segment) => segment.replaceAll("~1", "/").replaceAll("~0", "~");
  const segments = pointer.split("/").slice(1).map(unescapeSegment);
  return ["query", "path"].includes(segments[0]) ? segments.slice(1) : segments;
}

/** The distinct sentences of an `ApiError`, a job's error or any other `Error`. */
export function listErrorMessages({ code, detail, message, errors = [], recordCount }) {
  // Schema validation gives a pointer and a bare message; any other fault is a whole sentence.
  const messages =
    code === "invalid_request" && errors.length
      ? errors.map(describeSchemaFault)
      : [detail ?? message, ...errors.map((fault) => fault.detail)];
  return [...new Set(messages)]
    .filter((text, index, [first]) => index === 0 || !first.includes(text))
    .map((text) => renumberRecords(text, recordCount));
}

function describeSchemaFault({ pointer, detail }) {
  const [member, ...rest] = splitPointer(pointer);
  const sentence = detail.replace(/\.?$/, ".");
  if (!member) return sentence;
  let subject = formatLabel(member);
  if (member === "columns" && rest.length) subject = `Column '${rest.shift()}'`;
  if (ROW_MEMBERS.includes(member) && rest.length) subject = `Row ${Number(rest.shift()) + 1}`;
  const describeSegment = (segment) =>
    /^\d+$/.test(segment) ? `item ${Number(segment) + 1}` : segment.replaceAll("_", " ");
  return `${[subject, ...rest.map(describeSegment)].join(", ")}: ${sentence}`;
}

/** The API counts records from 0. */
const renumberRecords = (text, recordCount) =>
  text.replace(/^In record (\d+), /, (_, index) =>
    recordCount === 1 ? "" : `In row ${Number(index) + 1}, `,
  );

export const buildPointer = (...segments) =>
  segments.map((part) => `/${String(part).replaceAll("~", "~0").replaceAll("/", "~1")}`).join("");
