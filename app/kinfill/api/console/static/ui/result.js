// Holds a form's result, and marks it once the form no longer holds the input that produced it.

import { h, setChildren } from "../dom.js";

/** `readInput()` returns the form's input as a JSON value. Call `update` after each edit. */
export function createResultView(readInput, placeholder) {
  const body = h("div.stack", placeholder);
  const notice = h(
    "div.notice.warning",
    { role: "status", hidden: true },
    "The input has changed. This result is for the earlier input: submit the form again.",
  );
  const element = h("div.result", notice, body);
  const serialiseInput = () => JSON.stringify(readInput());
  let resultInput = null;

  function update() {
    const isStale = resultInput !== null && resultInput !== serialiseInput();
    notice.hidden = !isStale;
    element.classList.toggle("stale", isStale);
  }

  function clear() {
    resultInput = null;
    setChildren(body, placeholder);
    update();
  }

  return {
    element,
    update,
    clear,
    isCurrent: () => resultInput === serialiseInput(),
    /** Records the input before a request, and returns the function that displays its result. */
    begin() {
      const input = serialiseInput();
      return (...content) => {
        resultInput = input;
        setChildren(body, content);
        update();
      };
    },
  };
}
