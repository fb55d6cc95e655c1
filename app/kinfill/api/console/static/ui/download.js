// Saves a response as a file. A link cannot send the Authorization header, so it goes by a Blob.

import { sendRequest } from "../api.js";
import { h } from "../dom.js";

const BLOB_URL_LIFETIME_MS = 60_000;

export async function downloadFile(route, filename, options) {
  const href = URL.createObjectURL(await sendRequest("GET", route, options));
  h("a", { href, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(href), BLOB_URL_LIFETIME_MS);
}
