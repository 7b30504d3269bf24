// Live updates, deferred page sections and the progress bar.

// data-live="MILLISECONDS": fetch the page again and swap this element for the one with its id, until that has no
// data-live. A link with data-go in the new element is followed.
async function pollElement(element) {
  while (element?.dataset.live) {
    await new Promise(resolve => setTimeout(resolve, element.dataset.live));
    if (document.hidden) continue;
    const response = await fetch(location.href, { headers: { "X-Live": "1" } }).catch(() => null);
    if (!response || response.status >= 500) continue;
    const newElement = parseHtml(await response.text()).getElementById(element.id);
    if (!newElement) return location.reload();
    if (getComparableHtml(newElement) === getComparableHtml(element) || element.querySelector(":popover-open")) continue;
    const focused = [...element.querySelectorAll("a, button")].indexOf(document.activeElement);
    element.replaceWith(newElement);
    newElement.querySelectorAll("a, button")[focused]?.focus({ preventScroll: true });
    element = newElement;
    const next = element.querySelector("[data-go]");
    if (next) location.replace(next.href);
  }
}
const getComparableHtml = element => element.outerHTML.replace(/csrfmiddlewaretoken" value="\w+/g, "");

// A page with #pending was sent without its #section, which is slow to compute.
async function loadPendingSection(pending) {
  const response = await fetch(location.href).catch(() => null);
  if (!response) return pending.replaceChildren("The server cannot be reached. Reload the page to try again.");
  if (response.redirected) return location.replace(response.url);
  const page = parseHtml(await response.text());
  pending.replaceWith(...(page.getElementById("section") ?? page.querySelector("main") ?? page.body).childNodes);
  document.title = page.title;
  for (const { src } of page.head.querySelectorAll("script")) document.head.append(Object.assign(document.createElement("script"), { src }));
  startLiveUpdates();
}

function startLiveUpdates() {
  document.querySelectorAll("[data-live]").forEach(pollElement);
  for (const image of document.querySelectorAll(".chart img")) {
    image.onload = image.onerror = () => image.closest(".chart").querySelector("progress")?.remove();
    if (image.complete) image.onload();
  }
}
const pending = document.getElementById("pending");
pending ? loadPendingSection(pending) : startLiveUpdates();

// The bar at the top is shown from a click or a submit until the next page loads or a download sets its cookie.
let downloadPollTimer;
function setBusy(busy) {
  document.getElementById("busy").hidden = !busy;
  document.cookie = "downloaded=; max-age=0; path=/";
  clearInterval(downloadPollTimer);
  if (busy) downloadPollTimer = setInterval(() => document.cookie.includes("downloaded=") && setBusy(false), 100);
}
addEventListener("beforeunload", () => setBusy(true));
addEventListener("pagehide", () => setBusy(false));
addEventListener("keydown", ({ key }) => key === "Escape" && setBusy(false));
