// Keeps the study form's entries in sessionStorage, so that they survive Back, a reload and signing in again.

const getStudyForm = () => document.querySelector("form[data-storage-key]");
const storageKey = `tellwhy ${getStudyForm().dataset.storageKey} ${location.pathname}${location.search}`;

// sessionStorage may be unavailable or full. The form then works without it.
function readEntries() {
  try { return JSON.parse(sessionStorage.getItem(storageKey)); } catch { return null; }
}
function writeEntries(value) {
  try { sessionStorage.setItem(storageKey, JSON.stringify(value)); } catch { /* see above */ }
}

function storeForm(isSaved = false) {
  const fields = [...new FormData(getStudyForm())].filter(([name]) => !["csrfmiddlewaretoken", "file"].includes(name));
  writeEntries({ fields, isSaved });
}

// Entries that have been saved are restored only by Back, so that the next study starts from the defaults.
function restoreForm() {
  const form = getStudyForm(), entries = readEntries();
  const isBack = performance.getEntriesByType("navigation")[0]?.type === "back_forward";
  if (!entries || (entries.isSaved && !isBack) || !("restore" in form.dataset)) return;
  const body = new FormData();
  for (const [name, value] of entries.fields) body.append(name, value);
  body.set("csrfmiddlewaretoken", form.elements.csrfmiddlewaretoken.value);
  document.addEventListener("redraw", () => {
    document.getElementById("form-restored").hidden = false;
    storeForm(entries.isSaved);
  }, { once: true });
  redrawForm(form, body);
}

// Saves with fetch, so that a failure leaves the page as it is.
async function saveForm(form, button) {
  storeForm();
  button.disabled = true;
  const body = new FormData(form);
  body.set("save", button.value);
  const response = await postForm(form, body);
  button.disabled = false;
  if (response?.status === 202) {
    storeForm(true);
    return location.assign(response.headers.get("Location"));
  }
  if (response) {
    const page = parseHtml(await response.text());
    replaceElement(page.getElementById(form.id) ?? Object.assign(page.querySelector("main"), { id: form.id }));
  }
  scrollTo(0, 0);
}

document.addEventListener("input", () => storeForm());
document.addEventListener("redraw", ({ target }) => target === getStudyForm() && storeForm());
document.addEventListener("submit", event => {
  if (event.submitter?.name !== "save") return;
  event.preventDefault();
  saveForm(event.target, event.submitter);
});
document.addEventListener("click", ({ target }) => {
  if (!target.matches("[data-discard]")) return;
  writeEntries(null);
  location.replace(location.pathname);
});
restoreForm();
