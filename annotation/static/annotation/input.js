// Keyboard shortcuts, and the guards against accidental input.

import { focusQuestion, getAskedGroups, isMissingAnswer, isUnanswered } from "./questions.js";

const DOUBLE_TAP_MS = 500;
const DOUBLE_TAP_PIXELS = 40;

// The current question is the focused one, or else the first unanswered one. A digit answers it and stays on it, so a
// second digit is a correction. Enter moves to the next unanswered question, or submits. A click also moves on.
export function bindKeyboardShortcuts(form, isEnabled) {
  const getGroups = () => getAskedGroups(form);
  const findNextUnanswered = (group) => getGroups().slice(getGroups().indexOf(group) + 1).find(isUnanswered);

  function enterDigit(event, focusedGroup) {
    const group = focusedGroup ?? getGroups().find((candidate) => isUnanswered(candidate) && candidate.querySelector("input"));
    if (group?.matches(".slider")) return focusQuestion(group); // The digit is then typed into its number field.
    event.preventDefault();
    const choice = group?.querySelector(`[data-key="${event.key}"]`);
    if (!choice || event.repeat) return;
    choice.click();
    group.focus();
  }

  function advanceFocus(focusedGroup) {
    const isBlocked = !focusedGroup || isMissingAnswer(focusedGroup);
    const nextGroup = isBlocked ? null : findNextUnanswered(focusedGroup);
    if (nextGroup) focusQuestion(nextGroup);
    else form.requestSubmit();
  }

  let isPointerInput = false;
  addEventListener("pointerdown", () => (isPointerInput = true));
  function focusNextAfterClick({ target }) {
    if (!isPointerInput || !target.matches("[type=radio]")) return;
    (findNextUnanswered(target.closest("fieldset")) ?? form).focus({ preventScroll: true });
  }
  // A checked radio button fires only "click". By "change", the questions that a new answer reveals are shown.
  for (const type of ["click", "change"]) form.addEventListener(type, focusNextAfterClick);

  addEventListener("keydown", (event) => {
    const { target, key } = event;
    isPointerInput = false;
    if (!isEnabled() || event.ctrlKey || event.metaKey || event.altKey || target.matches("textarea")) return;
    if (key === "Enter" && !target.matches("a, summary, [type=button]")) {
      event.preventDefault();
      if (!event.repeat) advanceFocus(target.closest("fieldset"));
    } else if (/^\d$/.test(key)) {
      enterDigit(event, target.closest("fieldset"));
    }
  });
}

// The second tap of a double tap lands on whatever the next screen has at that position, and must not activate it.
// Returns the function to call when the screen has changed.
export function guardAgainstDoubleTap() {
  let lastTap = null, guardedTap = null, guardEndTime = 0;
  function ignoreRepeatedTap(event) {
    if (event.detail === 0) return; // From the keyboard or a script.
    const distance = guardedTap ? Math.hypot(event.clientX - guardedTap.x, event.clientY - guardedTap.y) : Infinity;
    if (performance.now() < guardEndTime && distance < DOUBLE_TAP_PIXELS) {
      event.preventDefault();
      event.stopPropagation();
    } else if (event.type === "click") {
      lastTap = { x: event.clientX, y: event.clientY };
    }
  }
  for (const type of ["mousedown", "click"]) addEventListener(type, ignoreRepeatedTap, { capture: true });
  addEventListener("keydown", () => (lastTap = null));
  return () => {
    guardedTap = lastTap;
    guardEndTime = performance.now() + DOUBLE_TAP_MS;
  };
}
