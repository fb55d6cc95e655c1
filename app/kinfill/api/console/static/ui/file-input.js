// A drop zone, and the progress of sending a file.

import { h } from "../dom.js";

export function renderDropZone(onFile) {
  const fileInput = h("input.unseen", {
    type: "file",
    onchange() {
      const [file] = fileInput.files;
      fileInput.value = ""; // so that the same file can be chosen again
      if (file) onFile(file);
    },
  });
  const createDragHandler = (isOver) => () => zone.classList.toggle("over", isOver);
  const zone = h(
    "label.drop-zone",
    {
      ondragover: createDragHandler(true),
      ondragleave: createDragHandler(false),
      ondrop({ dataTransfer }) {
        zone.classList.remove("over");
        if (dataTransfer.files.length) onFile(dataTransfer.files[0]);
      },
    },
    fileInput,
    h("strong", "Drop a file here"),
    h("span.muted", "CSV, Excel, JSON, Parquet, SAS, SPSS, Stata or FHIR"),
    h("span.button.primary", "Choose a file"),
  );
  return zone;
}

export function createTransferProgress(file, buttons) {
  const statusLabel = h("span", { role: "status" }, `Sending ${file.name}`);
  const progressBar = h("progress", { max: 1, value: 0, "aria-label": "Upload" });
  return {
    element: h("div.stack", h("div.spread", statusLabel, h("div.actions", buttons)), progressBar),
    onProgress(fraction) {
      if (fraction < 1) {
        progressBar.value = fraction;
      } else {
        progressBar.removeAttribute("value");
        statusLabel.textContent = `Reading ${file.name}`;
      }
    },
  };
}
