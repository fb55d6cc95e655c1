// HTTP client for the public API.

import { getStoredKey } from "./session.js";

/** Relative to this file, so the service can run behind a proxy's path prefix. */
export const SERVICE_URL = new URL("..", import.meta.url).href.replace(/\/$/, "");

export class ApiError extends Error {
  constructor({ status = 0, code, detail, errors = [], request_id }, retryAfter) {
    super(detail);
    Object.assign(this, { status, code, errors, requestId: request_id, retryAfter });
  }

  get isTransient() {
    return [0, 429, 502, 503, 504].includes(this.status);
  }
}

/** A template tag that percent-encodes each interpolated value. */
export const encodePath = (parts, ...values) =>
  String.raw(parts, ...values.map(encodeURIComponent));

export const getJson = (route, options) => requestJson("GET", route, options);

export async function requestJson(method, route, options) {
  const text = await (await sendRequest(method, route, options)).text();
  return text ? JSON.parse(text, preserveLongSeeds) : null;
}

export async function getAllPages(route, options) {
  const items = [];
  let cursor;
  do {
    const page = await getJson(route, { ...options, query: { limit: 1000, cursor } });
    items.push(...page.data);
    cursor = page.next_cursor;
  } while (cursor);
  return items;
}

/** Resolves to the body as a Blob. XMLHttpRequest, unlike fetch, reports upload progress. */
export function sendRequest(method, route, { query, json, file, signal, onProgress, key } = {}) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const xhr = new XMLHttpRequest();
    const secret = key ?? getStoredKey();
    xhr.open(method, SERVICE_URL + route + buildQueryString(query));
    xhr.responseType = "blob";
    if (secret) xhr.setRequestHeader("Authorization", `Bearer ${secret}`);
    if (json) xhr.setRequestHeader("Content-Type", "application/json");
    if (onProgress) xhr.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    const abortRequest = () => xhr.abort();
    signal?.addEventListener("abort", abortRequest);
    xhr.onloadend = () => signal?.removeEventListener("abort", abortRequest);
    xhr.onabort = () => reject(signal?.reason);
    xhr.onerror = () => reject(new ApiError({ detail: "The service could not be reached." }));
    xhr.onload = async () => {
      if (xhr.status < 300) return resolve(xhr.response);
      if (xhr.status === 401 && !key) dispatchEvent(new Event("unauthorized"));
      reject(Object.assign(await parseApiError(xhr), { recordCount: json?.records?.length }));
    };
    xhr.send(json ? JSON.stringify(json) : file);
  });
}

async function parseApiError(xhr) {
  const isProblemJson = xhr.getResponseHeader("Content-Type") === "application/problem+json";
  const body = isProblemJson
    ? JSON.parse(await xhr.response.text())
    : { status: xhr.status, detail: `A proxy answered with the status ${xhr.status}.` };
  return new ApiError(body, Number(xhr.getResponseHeader("Retry-After")));
}

function buildQueryString(query = {}) {
  const pairs = Object.entries(query).flatMap(([name, value]) =>
    [value ?? []].flat().map((item) => [name, item]),
  );
  return pairs.length ? `?${new URLSearchParams(pairs)}` : "";
}

/** A seed may have 63 bits, and a JavaScript number holds 53. The API also accepts a string. */
function preserveLongSeeds(name, value, context) {
  return name === "seed" && value > Number.MAX_SAFE_INTEGER ? (context?.source ?? value) : value;
}
