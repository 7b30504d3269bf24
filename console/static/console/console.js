// Behaviour that the console's pages enable with data attributes.

const parseHtml = html => new DOMParser().parseFromString(html, "text/html");

document.querySelector("form[data-submit]")?.submit();

document.addEventListener("submit", event => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

document.addEventListener("click", async ({ target }) => {
  if (!target.dataset.copy) return;
  getSelection().selectAllChildren(target.previousElementSibling);
  // The Clipboard API is unavailable over plain HTTP. The user can then copy the selection.
  await navigator.clipboard?.writeText(target.dataset.copy);
  target.textContent = navigator.clipboard ? "Copied" : "Selected";
});

// Returns null if the request fails or the sign-in has expired, and shows the page's notice for that.
async function postForm(form, body) {
  const options = { method: "POST", body, headers: { "X-Fetch": "1" }, redirect: "manual" };
  const response = await fetch(form.action, options).catch(() => null);
  const isSignedOut = response?.type === "opaqueredirect" || response?.status === 403;
  const isUnreachable = !response || response.status >= 500;
  document.getElementById("form-signed-out")?.toggleAttribute("hidden", !isSignedOut);
  document.getElementById("form-unreachable")?.toggleAttribute("hidden", !isUnreachable);
  return isSignedOut || isUnreachable ? null : response;
}

// The server renders a .outline form again when a control with data-redraw is used, and its #size on each input.
// Only the response to the latest request is shown.
const latestRequests = {};
async function replaceFromServer(form, id, body) {
  const request = (latestRequests[id] = postForm(form, body).then(response => response?.text() ?? ""));
  const newElement = parseHtml(await request).getElementById(id);
  if (request === latestRequests[id] && newElement) replaceElement(newElement);
}

function replaceElement(newElement) {
  const oldElement = document.getElementById(newElement.id);
  const focused = oldElement.contains(document.activeElement) && document.activeElement.id;
  for (const { id } of oldElement.querySelectorAll("details[open]")) newElement.querySelector(`#${CSS.escape(id)}`)?.setAttribute("open", "");
  oldElement.replaceWith(newElement);
  if (focused) document.getElementById(focused)?.focus();
  newElement.dispatchEvent(new Event("redraw", { bubbles: true }));
}

function redrawForm(form, body = new FormData(form)) {
  // Input to the old form would be lost when the response replaces it.
  for (const field of form.querySelectorAll("input, textarea")) field.readOnly = true;
  form.ariaBusy = "true";
  replaceFromServer(form, form.id, body).finally(() => {
    for (const field of form.querySelectorAll("input, textarea")) field.readOnly = false;
    form.ariaBusy = "false";
  });
}

document.addEventListener("submit", event => {
  if (!event.submitter?.matches("[data-redraw]")) return;
  event.preventDefault();
  redrawForm(event.target, new FormData(event.target, event.submitter));
});

let debounceTimer;
document.addEventListener("input", ({ target }) => {
  if (target.matches("[data-redraw]")) return redrawForm(target.form);
  if (!target.form?.querySelector("#size")) return;
  clearTimeout(debounceTimer);
  debounceTimer = setTimeout(() => {
    const form = document.querySelector(".outline");
    const body = new FormData(form);
    body.set("size", "1");
    replaceFromServer(form, "size", body);
  }, 200);
});

// A file that is too large is refused before it is sent, and a form with data-busy shows that text on its button.
document.addEventListener("change", ({ target }) => {
  if (!target.dataset.mostBytes) return;
  const tooLarge = target.files[0]?.size > target.dataset.mostBytes;
  target.setCustomValidity(tooLarge ? `The limit is ${target.dataset.mostBytes / 1e9} GB. Split it, or take a sample.` : "");
});
document.addEventListener("submit", ({ target, submitter }) => {
  if (target.dataset.busy) submitter.textContent = target.dataset.busy;
});
