// Generates code for a request. User input appears only inside string literals.

import { SERVICE_URL } from "./api.js";

const IMPUTE_URL = `${SERVICE_URL}/impute`;
const INVISIBLE_CHARACTERS = /[\p{C}\p{Zl}\p{Zp}]/gu;
const toHex = (code, width) => code.toString(16).padStart(width, "0");
const escapeCodeUnits = (character) =>
  character.replace(/./gs, (unit) => `\\u${toHex(unit.charCodeAt(0), 4)}`);
const escapeCodePoint = (character) => `\\U${toHex(character.codePointAt(0), 8)}`;

const JSON_SYNTAX = {
  formatScalar: (value) => JSON.stringify(value).replace(INVISIBLE_CHARACTERS, escapeCodeUnits),
  formatKey: (name) => JSON_SYNTAX.formatScalar(name),
};
const JAVASCRIPT_SYNTAX = {
  ...JSON_SYNTAX,
  // Unless it is computed, this key would set the object's prototype.
  formatKey: (name) => (name === "__proto__" ? '["__proto__"]' : JSON_SYNTAX.formatKey(name)),
};
const PYTHON_CONSTANTS = new Map([
  [true, "True"],
  [false, "False"],
  [null, "None"],
]);
const PYTHON_SYNTAX = {
  formatScalar: (value) =>
    PYTHON_CONSTANTS.get(value) ??
    JSON.stringify(value).replace(INVISIBLE_CHARACTERS, escapeCodePoint),
  formatKey: (name) => PYTHON_SYNTAX.formatScalar(name),
};

function formatLiteral(value, syntax) {
  if (Array.isArray(value))
    return `[${value.map((item) => formatLiteral(item, syntax)).join(", ")}]`;
  if (value === null || typeof value !== "object") return syntax.formatScalar(value);
  const formatEntry = ([name, item]) => `${syntax.formatKey(name)}: ${formatLiteral(item, syntax)}`;
  return `{${Object.entries(value).map(formatEntry).join(", ")}}`;
}

const quoteShellArgument = (text) => `'${text.replaceAll("'", "'\\''")}'`;

function buildCurlSnippet(request) {
  return [
    `curl ${quoteShellArgument(IMPUTE_URL)}`,
    '-H "Authorization: Bearer $KINFILL_KEY"',
    "-H 'Content-Type: application/json'",
    `-d ${quoteShellArgument(formatLiteral(request, JSON_SYNTAX))}`,
  ].join(" \\\n  ");
}

function buildJavaScriptSnippet(request) {
  return `const response = await fetch(${formatLiteral(IMPUTE_URL, JAVASCRIPT_SYNTAX)}, {
  method: "POST",
  headers: {
    Authorization: \`Bearer \${process.env.KINFILL_KEY}\`,
    "Content-Type": "application/json",
  },
  body: JSON.stringify(${formatLiteral(request, JAVASCRIPT_SYNTAX)}),
});
const answer = await response.json();
if (!response.ok) throw new Error(answer.detail);
console.log(answer.results[0].record);`;
}

function buildPythonSnippet(request) {
  return `import json, os, urllib.error, urllib.request

body = ${formatLiteral(request, PYTHON_SYNTAX)}
request = urllib.request.Request(
    ${formatLiteral(IMPUTE_URL, PYTHON_SYNTAX)},
    data=json.dumps(body).encode(),
    headers={
        "Authorization": "Bearer " + os.environ["KINFILL_KEY"],
        "Content-Type": "application/json",
    },
)
try:
    with urllib.request.urlopen(request) as response:
        print(json.load(response)["results"][0]["record"])
except urllib.error.HTTPError as error:
    raise SystemExit(json.load(error)["detail"])`;
}

function buildClientSnippet({ model, records, ...options }) {
  const toLiteral = (value) => formatLiteral(value, PYTHON_SYNTAX);
  const keywords = Object.entries(options).map(([name, value]) => `, ${name}=${toLiteral(value)}`);
  return `from kinfill import Client  # the kinfill package also holds the server

client = Client(${toLiteral(SERVICE_URL)})  # reads KINFILL_KEY
records = ${toLiteral(records)}
answer = client.impute(${toLiteral(model)}, records${keywords.join("")})
print(answer.results[0]["record"])`;
}

/** Code that sends `request` to `POST /impute`, keyed by language. */
export const buildImputeSnippets = (request) => ({
  curl: buildCurlSnippet(request),
  JavaScript: buildJavaScriptSnippet(request),
  Python: buildPythonSnippet(request),
  "kinfill client": buildClientSnippet(request),
});
