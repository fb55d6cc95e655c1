// Starts Swagger UI, with the key that the console holds.

import { SERVICE_URL } from "../api.js";
import { loadContract } from "../contract.js";
import { getStoredKey } from "../session.js";
import { createMarkdownPlugin } from "./markdown.js";
import { applyProjectExamples } from "./project-examples.js";

const contract = await loadContract();
const key = getStoredKey();
// Without the project's ids the reference still works, so a rejected key is no error here.
if (key) await applyProjectExamples(contract).catch(() => {});

/** The curl command reads the key from the environment, so that a copy of it holds no secret. */
function createSnippetPlugin({ fn: { requestSnippetGenerator_curl_bash: buildCommand } }) {
  const buildKeylessCommand = (request) =>
    buildCommand(request).replace(
      /'Authorization: Bearer .*'/,
      () => '"Authorization: Bearer $KINFILL_KEY"',
    );
  return { fn: { requestSnippetGenerator_curl_bash: buildKeylessCommand } };
}

const isDark = matchMedia("(prefers-color-scheme: dark)").matches;
document.documentElement.classList.toggle("dark-mode", isDark);
const viewer = SwaggerUIBundle({
  domNode: document.querySelector("main"),
  spec: { ...contract, servers: [{ url: SERVICE_URL }] },
  plugins: [createMarkdownPlugin, createSnippetPlugin],
  requestSnippetsEnabled: true,
  requestSnippets: { languages: ["curl_bash"] },
  deepLinking: true,
  tryItOutEnabled: true,
  validatorUrl: null, // the default is another host
  onComplete: () => key && viewer.preauthorizeApiKey("key", key),
});
