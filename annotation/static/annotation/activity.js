// Counts copies, pastes and departures from the tab. It never reads the clipboard or the selection.

const MAX_COUNT = 10000; // The server's limit for one step.

// Calls `onChange` after each event. `counts` is null while nothing is counted.
export function createActivityCounter(onChange) {
  const counter = {
    counts: null,
    // Continues from the counts that a stored draft has.
    start({ copies = 0, pastes = 0, tab_departures = 0 }) {
      counter.counts = { copies, pastes, tab_departures };
    },
  };
  function countEvent(name) {
    if (!counter.counts) return;
    counter.counts[name] = Math.min(counter.counts[name] + 1, MAX_COUNT);
    onChange();
  }

  for (const type of ["copy", "cut"]) {
    // Copying the personal link is no sign of anything.
    document.addEventListener(type, ({ target }) => target.closest?.("#link") || countEvent("copies"));
  }
  document.addEventListener("paste", () => countEvent("pastes"));

  // A departure counts on the return, so that a reload, which also hides the page, is none.
  let isAway = false;
  function setAway(isAwayNow) {
    if (isAway && !isAwayNow) countEvent("tab_departures");
    isAway = isAwayNow;
  }
  addEventListener("blur", () => setAway(true));
  addEventListener("focus", () => setAway(false));
  document.addEventListener("visibilitychange", () => setAway(document.hidden));
  return counter;
}
