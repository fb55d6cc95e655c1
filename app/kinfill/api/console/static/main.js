// Entry point: authenticates, and renders the page for the URL fragment.

import { getJson } from "./api.js";
import { h, setChildren } from "./dom.js";
import { navigateTo, takeNotice } from "./links.js";
import { renderErasurePage, renderErasuresPage } from "./pages/admin/erasures.js";
import { renderWebhookPage, renderWebhooksPage } from "./pages/admin/webhooks.js";
import { renderAppendPage } from "./pages/datasets/append.js";
import { renderDatasetPage } from "./pages/datasets/dataset.js";
import { renderDatasetsPage } from "./pages/datasets/datasets.js";
import { renderModelPage } from "./pages/models/model.js";
import { renderModelsPage } from "./pages/models/models.js";
import { renderRetrainPage } from "./pages/datasets/retrain.js";
import { renderSignInPage } from "./pages/sign-in.js";
import { removeStoredKey, canAdminister, canTrain, getStoredKey } from "./session.js";
import { renderButton } from "./ui/controls.js";
import { renderEmptyState, renderErrorPage, renderLoading } from "./ui/states.js";

const SECTIONS = new Map([
  ["datasets", { renderList: renderDatasetsPage, renderItem: renderDatasetPage }],
  ["models", { renderList: renderModelsPage, renderItem: renderModelPage }],
  ["retrain", { renderList: renderModelsPage, renderItem: renderRetrainPage }],
  ["append", { renderList: renderDatasetsPage, renderItem: renderAppendPage }],
  ["erasures", { renderList: renderErasuresPage, renderItem: renderErasurePage }],
  ["webhooks", { renderList: renderWebhooksPage, renderItem: renderWebhookPage }],
]);
const LOADING_DELAY_MS = 200; // avoids flicker when the response is fast

const main = document.querySelector("main");
let principal = null;
let pageController = new AbortController();

async function showPage(signInReason) {
  pageController.abort();
  pageController = new AbortController();
  const { signal } = pageController;
  main.inert = true;
  const loadingTimer = setTimeout(() => setChildren(main, renderLoading()), LOADING_DELAY_MS);
  const page = await renderPage(signal, signInReason).catch(
    (error) => signal.aborted || renderErrorPage(error, () => showPage()),
  );
  clearTimeout(loadingTimer);
  if (signal.aborted) return;
  main.inert = false;
  setChildren(main, page);
  const notice = takeNotice();
  if (notice) main.firstElementChild.after(notice);
  const heading = main.querySelector("h1");
  document.title = `${heading.textContent} · kinfill`;
  heading.tabIndex = -1;
  scrollTo(0, 0);
  (main.querySelector(".sign-in input") ?? heading).focus({ preventScroll: true });
}

async function renderPage(signal, signInReason) {
  principal = getStoredKey() ? (principal ?? (await getJson("/me", { signal }))) : null;
  const [requestedSection, ...segments] = location.hash.split("/").slice(1).filter(Boolean);
  const section = requestedSection ?? (principal && canTrain(principal) ? "datasets" : "models");
  showHeader(section);
  if (!principal) return renderSignInPage(signInReason);
  if (!SECTIONS.has(section)) {
    const homeLink = h("a.button", { href: "#/" }, "Go to the start");
    return renderEmptyState(h("h1", "No such page"), "The address may be mistyped.", homeLink);
  }
  const { renderList, renderItem } = SECTIONS.get(section);
  return (segments.length ? renderItem : renderList)(
    { principal, signal },
    ...segments.map(decodeURIComponent),
  );
}

function showHeader(section) {
  const renderLink = (name, text) =>
    h("a", { href: `#/${name}`, "aria-current": name === section && "page" }, text);
  setChildren(
    document.querySelector(".top nav"),
    principal && [
      canTrain(principal) && renderLink("datasets", "Datasets"),
      renderLink("models", "Models"),
      canAdminister(principal) && [
        renderLink("webhooks", "Webhooks"),
        renderLink("erasures", "Erasures"),
      ],
    ],
    h("a", { href: "docs" }, "API reference"),
  );
  setChildren(
    document.querySelector(".account"),
    principal && [
      h("span.clipped", `${principal.name} · ${principal.project} · ${principal.scope}`),
      renderButton("Sign out", signOut, "small"),
    ],
  );
}

/** Reloading the page also discards all form input. */
function signOut() {
  removeStoredKey();
  location.replace(location.pathname);
}

addEventListener("hashchange", () => showPage());
// A link to the current page fires no `hashchange`, but the user expects fresh data.
addEventListener("click", ({ target }) => {
  if (target.closest("a")?.href === location.href) navigateTo();
});
addEventListener("unauthorized", () => {
  removeStoredKey();
  showPage("The key was revoked or has expired. Sign in with another.");
});
// A file dropped outside the drop zone must not trigger a navigation.
for (const name of ["dragover", "drop"]) {
  addEventListener(name, (event) => {
    if (event.dataTransfer.types.includes("Files")) event.preventDefault();
  });
}
showPage();
