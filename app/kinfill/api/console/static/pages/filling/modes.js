// The choice between a draw and a best guess.

import { renderSelect } from "../../ui/controls.js";

const MODES = [
  ["draw", "A random draw"],
  ["best", "The best guess"],
];

export const renderModeSelect = (selectedMode) => renderSelect(MODES, selectedMode);
