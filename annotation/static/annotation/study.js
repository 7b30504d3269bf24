// The annotator's client: one request per step. An answer stays in localStorage until the server has acknowledged it.

import { createActivityCounter } from "./activity.js";
import { addClearButtons } from "./clearing.js";
import { bindKeyboardShortcuts, guardAgainstDoubleTap } from "./input.js";
import { getAskedGroups, getFormValues, isMissingAnswer, renderQuestions, showErrors } from "./questions.js";
import { translate } from "./translation.js";

const getElement = (id) => document.getElementById(id);
const form = getElement("step");
const { code } = document.querySelector("main").dataset;
// By step kind, for screens whose HTML has no heading.
const DEFAULT_HEADINGS = { trial: translate("Guess the model's prediction"), practice: translate("Practice: guess the model's prediction") };

const SAVING_NOTICE_DELAY_MS = 500;

const query = new URLSearchParams(location.search);
// Ignores unexpanded Prolific placeholders.
const getQueryId = (name) => (/^[\w@.-]+$/.test(query.get(name) ?? "") ? query.get(name) : "");
const identity = {
  invitation: new URLSearchParams(location.hash.slice(1)).get("invitation") ?? "",
  prolific_pid: getQueryId("PROLIFIC_PID"),
  prolific_study: getQueryId("STUDY_ID"),
  prolific_session: getQueryId("SESSION_ID"),
};
const sessionKey = `${code} ${identity.invitation} ${identity.prolific_pid}`;
// Such a link names nobody, so the stored session may be that of the computer's previous user.
const isAnonymousLink = Boolean(code) && !identity.invitation && !identity.prolific_pid;

// localStorage may be unavailable. The study then still works, and the personal link resumes it.
function readStorage(name) {
  try { return JSON.parse(localStorage.getItem(`tellwhy ${name}`)) ?? {}; } catch { return {}; }
}
function writeStorage(name, value) {
  try { localStorage.setItem(`tellwhy ${name}`, JSON.stringify(value)); } catch { /* see above */ }
}

let token = code ? readStorage(sessionKey).token : location.hash.slice(1).replace(/\W/g, "");
let step, isSubmitting = false, visibleSeconds = 0, visibleSince = null;
let session = {}; // The reply of /api/session.
const activity = createActivityCounter(saveDraft);
const startTapGuard = guardAgainstDoubleTap();

// Shows one of the page's top-level views, or none if `id` is null.
function showView(id) {
  for (const view of document.querySelectorAll("[data-view]")) view.hidden = view.id !== id;
  if (id !== "step") getElement("personal").hidden = true;
  getElement(id)?.focus({ preventScroll: true });
  startTapGuard();
}

function updateVisibleTime() {
  if (visibleSince !== null) visibleSeconds += (performance.now() - visibleSince) / 1000;
  visibleSince = document.hidden ? null : performance.now();
}

function showMessage(text) {
  getElement("message").textContent = text;
  if (text) getElement("message").scrollIntoView({ block: "nearest" });
}

// Retries with exponential backoff until the server returns a final status. Every endpoint is idempotent.
// `signal` stops the retries, and the result is then null. A request in flight is awaited, since it may take effect.
async function callApi(path, body, signal) {
  for (let delayMs = 500; !signal?.aborted; delayMs = Math.min(delayMs * 2, 5000)) {
    let serverMessage;
    try {
      const response = await fetch(`/api/${path}`, {
        method: body ? "POST" : "GET",
        headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
        body: JSON.stringify(body),
        signal: AbortSignal.timeout(40000),
      });
      if (response.status < 500 && response.status !== 429) {
        const reply = await response.json();
        showMessage(translate(reply.detail ?? ""));
        return reply;
      }
      const isInPageLanguage = (response.headers.get("Content-Language") ?? "en") === document.documentElement.lang;
      if (response.status === 503 && isInPageLanguage && path.startsWith("join/")) serverMessage = (await response.json()).detail;
    } catch { /* A network error, or a response that is not JSON. */ }
    const advice = isSubmitting
      ? translate("Your answer is kept and will be sent again by itself; please keep this page open.")
      : translate("We will try again by itself; please keep this page open.");
    showMessage(serverMessage ?? `${translate("We cannot reach the server.")} ${advice}`);
    await new Promise((resolve) => {
      setTimeout(resolve, signal?.aborted ? 0 : delayMs);
      signal?.addEventListener("abort", resolve);
    });
  }
  return null;
}

function saveDraft() {
  if (!step || isSubmitting) return;
  updateVisibleTime();
  const draft = { step: step.id, values: getFormValues(form), seconds: visibleSeconds, ...activity.counts };
  // A stale tab must not overwrite the draft of a later step.
  if (!(readStorage(token).position > step.position)) writeStorage(token, { ...draft, position: step.position });
  return draft;
}

// Shows the first step of a visit.
async function startSession(firstStep) {
  session = await callApi("session");
  // A personal link without the study's code opens the English page.
  if (!code && !query.has("study") && session.resume_path?.includes("?")) return location.replace(`${session.resume_path}#${token}`);
  showStep(firstStep);
}

function showStep(nextStep, previousAnswer) {
  step = nextStep;
  const draft = readStorage(token).step === step.id && step.kind !== "done" ? readStorage(token) : { values: {}, seconds: 0 };
  const values = new Map(Object.entries(draft.values));
  showView("step");
  if (session.counts_activity) activity.start(draft);
  Object.assign(getElement("instructions"), { open: false, hidden: step.kind === "done" });
  getElement("progress").hidden = getElement("actions").hidden = step.kind === "done";
  getElement("count").textContent = translate("Step {number} of {count}", { number: step.position + 1, count: step.length });
  Object.assign(getElement("bar"), { max: step.length, value: step.position });
  getElement("link").href = getElement("link").textContent = `${location.origin}${session.resume_path ?? "/resume"}#${token}`;
  getElement("digits").hidden = !step.questions.some((question) => question.choices.length);
  getElement("keys").hidden = getElement("digits").hidden && step.questions.length > 0; // In a text box, Enter starts a new line.
  getElement("screen").innerHTML = step.html;
  const heading = getElement("screen").querySelector("h1") ? "" : (DEFAULT_HEADINGS[step.kind] ?? "");
  Object.assign(getElement("heading"), { textContent: heading, hidden: !heading });
  getElement("personal").hidden = Boolean(form.querySelector("[data-withdrawn]"));
  renderQuestions(getElement("questions"), step.questions, values);
  addClearButtons(form);
  if (previousAnswer) form.querySelector("[data-last-guess]")?.append(translate("You guessed {answer}.", { answer: previousAnswer }));
  Object.assign(form.querySelector("h1:not([hidden])"), { tabIndex: -1 }).focus({ preventScroll: true });
  scrollTo(0, 0);
  updateVisibleTime();
  visibleSeconds = draft.seconds;
  if (draft.sent) submitAnswer();
  else saveDraft();
}

async function submitAnswer() {
  if (isSubmitting || step.kind === "done") return;
  const answer = saveDraft();
  const unanswered = getAskedGroups(form).filter(isMissingAnswer);
  showErrors(form, new Map(unanswered.map((group) => [group.dataset.name, translate("Please answer this question.")])));
  if (unanswered.length) return;

  if (readStorage(token).step === step.id) writeStorage(token, { ...readStorage(token), sent: true });
  isSubmitting = getElement("questions").inert = true;
  const savingTimer = setTimeout(() => (getElement("saving").hidden = false), SAVING_NOTICE_DELAY_MS);
  const reply = await callApi("answer", answer);
  clearTimeout(savingTimer);
  getElement("saving").hidden = true;
  isSubmitting = getElement("questions").inert = false;
  saveDraft();
  if (reply.values && showErrors(form, new Map(Object.entries(reply.values)))) return;
  if (!reply.step) {
    await loadCurrentStep();
    if (reply.detail) showMessage(translate(reply.detail));
    return;
  }
  const maxAdvance = form.querySelector("[data-may-skip-next]") ? 2 : 1;
  const hasSkippedSteps = reply.step.position > step.position + maxAdvance;
  showStep(reply.step, reply.conflict ? null : answer.values[step.questions[0]?.name]);
  if (reply.conflict) showMessage(translate("You had already answered that step in another window. Your first answer counts, and this one was not stored."));
  else if (hasSkippedSteps) showMessage(translate("You had gone further in another window, so we have brought you to the same place."));
}

async function fetchCurrentStep() {
  const reply = await callApi("step");
  const draft = readStorage(token);
  if (reply.step?.kind !== "done" || draft.step !== reply.step.id || !draft.sent) return reply.step;
  // The slot was released while this answer was pending. It is still stored, and may be the last trial.
  const answerReply = await callApi("answer", draft);
  writeStorage(token, {});
  return answerReply.step ?? reply.step;
}

async function loadCurrentStep() {
  const currentStep = await fetchCurrentStep();
  if (currentStep) await startSession(currentStep);
  else if (code && !step) checkAdmission();
}

// A reload continues an unfinished session. Any other return to an anonymous link may be by another person.
async function resumeSession() {
  const currentStep = await fetchCurrentStep();
  const isReload = performance.getEntriesByType("navigation")[0]?.type === "reload";
  if (!currentStep) checkAdmission();
  else if (isAnonymousLink && (!isReload || currentStep.kind === "done")) showView("returning");
  else startSession(currentStep);
}

// Nobody is asked for consent unless they can join, and the link of someone who has joined resumes their session.
// `isNewPerson` ignores the stored session, which is replaced only once the new person consents.
async function checkAdmission(isNewPerson = false) {
  token = null;
  const key = isNewPerson ? undefined : readStorage(sessionKey).key;
  const reply = await callApi(`join/${code}/check`, { key, ...identity });
  showMessage("");
  if (reply.token && !isAnonymousLink) {
    token = reply.token;
    writeStorage(sessionKey, { key, token });
    loadCurrentStep();
  } else if (reply.detail) {
    getElement("refusal").textContent = reply.detail;
    showView("refused");
  } else {
    showConsentForm(isNewPerson);
  }
}

function showConsentForm(isNewPerson) {
  showView("consent");
  if (getElement("prolific") && !identity.prolific_pid) {
    const required = !identity.invitation && !getElement("pilot"); // Invitees and pilot annotators need no Prolific id.
    Object.assign(getElement("consent").elements.prolific_pid, { disabled: false, required });
    getElement("prolific").hidden = false;
    getElement("optional").hidden = required;
  }
  const consentForm = getElement("consent");
  const getIdentifiers = () => ({ ...identity, ...Object.fromEntries(new FormData(consentForm)) });
  const declining = new AbortController();
  let key, pendingJoin;

  consentForm.onsubmit = async (event) => {
    event.preventDefault();
    if (pendingJoin) return;
    // A stored idempotency key, so that a lost response or a second tab never takes a second slot.
    if (!isNewPerson) key ??= readStorage(sessionKey).key;
    key ??= crypto.getRandomValues(new Uint32Array(8)).join("-");
    writeStorage(sessionKey, { key });
    pendingJoin = callApi(`join/${code}`, { consent: true, key, ...getIdentifiers() }, declining.signal);
    const reply = await pendingJoin;
    pendingJoin = null;
    if (declining.signal.aborted) return;
    if (!reply.token) return showMessage(reply.detail ?? translate("This link seems incomplete. Please open the whole link that you were sent."));
    token = reply.token;
    writeStorage(sessionKey, { key, token });
    if (isAnonymousLink && reply.step.position > 0) showView("returning"); // Another tab has answered with this key.
    else startSession(reply.step);
  };

  getElement("decline")?.addEventListener("click", async () => {
    declining.abort();
    showView(null);
    await pendingJoin;
    const storedSession = readStorage(sessionKey);
    if (!storedSession.token) key ??= storedSession.key; // That of a join whose response never arrived.
    const identifiers = consentForm.querySelector("input:invalid") ? identity : getIdentifiers();
    const isIdentified = identifiers.invitation || identifiers.prolific_pid;
    const reply = key || isIdentified ? await callApi(`join/${code}/decline`, { key, ...identifiers }) : {};
    token = reply.token;
    getElement("unidentified").hidden = Boolean(isIdentified);
    if (token) showView("participated");
    else if (!reply.detail) showView("declined");
  }, { signal: declining.signal });
}

async function withdrawConsent() {
  if (!confirm(translate("Withdraw from the study and erase all your answers?"))) return;
  const reply = await callApi("withdraw", {});
  if (reply.step) showStep(reply.step);
}

form.addEventListener("submit", (event) => { event.preventDefault(); submitAnswer(); });
bindKeyboardShortcuts(form, () => step && !isSubmitting);
form.addEventListener("input", (event) => {
  event.target.closest("fieldset").lastChild.textContent = "";
  saveDraft();
});
document.addEventListener("visibilitychange", saveDraft);
getElement("instructions").addEventListener("toggle", ({ target }) => {
  getElement("instructions-text").innerHTML = target.open ? session.instructions : "";
});
addEventListener("hashchange", () => location.reload());
for (const button of document.querySelectorAll("[data-withdraw]")) button.addEventListener("click", withdrawConsent);
for (const button of document.querySelectorAll("[data-resume]")) button.addEventListener("click", loadCurrentStep);
getElement("new-person")?.addEventListener("click", () => checkAdmission(true));

if (token && code) resumeSession();
else if (token) loadCurrentStep();
else if (code) checkAdmission();
else showMessage(translate("This link is incomplete. Please open the whole personal link that you were given."));
