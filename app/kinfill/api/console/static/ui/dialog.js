// Modal dialogs.

import { h, generateId } from "../dom.js";
import { renderButton, renderForm, renderSubmitButton } from "./controls.js";

/** Closes when `onConfirm` succeeds. If it throws, the dialog displays the error. */
export function openDialog({ title, content, action, onConfirm, isDestructive = false }) {
  const closeDialog = () => dialog.close();
  const confirmButton = renderSubmitButton(action);
  confirmButton.classList.toggle("danger", isDestructive);
  const id = generateId();
  const dialog = h(
    "dialog",
    { "aria-labelledby": id, onclose: () => dialog.remove() },
    renderForm(
      async () => {
        await onConfirm();
        closeDialog();
      },
      h("h2", { id }, title),
      content,
      h("div.actions.end", renderButton("Cancel", closeDialog), confirmButton),
    ),
  );
  document.querySelector("main").append(dialog);
  dialog.showModal();
  return { confirmButton };
}

export function openDeleteDialog(resourceName, consequence, onConfirm) {
  const content = typeof consequence === "string" ? h("p", consequence) : consequence;
  return openDialog({
    title: `Delete ${resourceName}?`,
    content,
    action: "Delete",
    onConfirm,
    isDestructive: true,
  });
}
