// Renders a step's questions, and reads their values.

import { translate } from "./translation.js";

function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function renderChoice(question, choice, index, selectedValues) {
  const { name, type, choices } = question;
  const inputType = type === "multiple-choice" ? "checkbox" : "radio";
  const input = createElement("input", { type: inputType, name, value: choice.value, checked: selectedValues.includes(String(choice.value)) });
  const label = createElement("label", {}, input, createElement("bdi", {}, choice.text));
  // Among choices such as 0 and 1, the key 1 must choose "1", not the first.
  const hasDigitChoices = choices.some(({ text }) => /^\d$/.test(text));
  input.dataset.key = hasDigitChoices ? choice.text : index + 1;
  if (type === "scale") {
    const endpointLabel = { 0: question.low, [choices.length - 1]: question.high }[index];
    if (endpointLabel) input.ariaLabel = `${choice.text}: ${endpointLabel}`;
  } else if (!hasDigitChoices && index < 9) {
    label.append(createElement("kbd", { ariaHidden: "true" }, index + 1));
  }
  return label;
}

function renderEndpoints(labels) {
  return createElement("div", { className: "ends", ariaHidden: "true" }, ...labels.map((label) => createElement("bdi", {}, label)));
}

// The answer is the number field's value. It is empty until the annotator uses either control.
function renderSlider({ name, text, min, max, low, high }, value) {
  const endLabels = [[min, low], [max, high]].map(([value, label]) => (label === String(value) ? label : `${value}: ${label}`));
  const hint = translate("Move the slider, or type a number from {min} to {max}.", { min, max });
  const range = createElement("input", { type: "range", min, max, ariaLabel: text, ariaDescription: endLabels.join(", ") });
  const number = createElement("input", { type: "number", name, min, max, value: value ?? "", ariaLabel: text, ariaDescription: endLabels.join(", ") });
  function updateRange() {
    const isUnanswered = number.value === "";
    range.value = isUnanswered ? (min + max) / 2 : number.value;
    range.classList.toggle("unanswered", isUnanswered);
    range.ariaValueText = isUnanswered ? translate("No answer yet") : number.value;
  }
  function updateNumber() {
    number.value = range.value;
    number.dispatchEvent(new Event("input", { bubbles: true }));
  }
  number.addEventListener("input", updateRange);
  // A click on the midpoint does not move the thumb, so it fires no input event.
  for (const type of ["input", "click"]) range.addEventListener(type, updateNumber);
  updateRange();
  const track = createElement("div", { className: "track" }, range, renderEndpoints(endLabels));
  return [createElement("p", { className: "hint" }, hint), createElement("div", { className: "controls" }, track, number)];
}

function renderControls(question, value) {
  const { name, text, type, choices, low, high } = question;
  if (type === "text") return [createElement("textarea", { name, rows: 3, dir: "auto", ariaLabel: text, value: value ?? "" })];
  if (type === "slider") return renderSlider(question, value);
  const labels = choices.map((choice, index) => renderChoice(question, choice, index, [value].flat()));
  const choiceList = createElement("div", { className: "choices" }, ...labels);
  if (type === "scale") return [choiceList, renderEndpoints([low, high])];
  if (type === "multiple-choice") return [createElement("p", { className: "hint" }, translate("Choose all that apply.")), choiceList];
  return [choiceList];
}

function renderQuestion(question, value, namePrefix) {
  const { name, text, type, required } = question;
  const legend = createElement("legend", { dir: "auto" }, required ? text : translate("{question} (optional)", { question: text }));
  const controls = renderControls({ ...question, name: namePrefix + name }, value);
  const group = createElement("fieldset", { className: type, tabIndex: -1 }, legend, ...controls);
  group.dataset.name = name;
  group.toggleAttribute("data-required", required);
  // A form's controls become its properties, so a question named "hidden" would break it. Detach them.
  for (const control of group.elements) control.setAttribute("form", "");
  group.append(createElement("p", { className: "problem", role: "alert" }));
  return group;
}

// `values` maps question names to draft answers. `namePrefix` separates the radio groups of several screens on one page.
export function renderQuestions(container, questions, values, namePrefix = "") {
  const groups = questions.map((question) => renderQuestion(question, values.get(question.name), namePrefix));
  function applyShowIf() {
    const answers = new Map(); // Of the earlier questions that are asked.
    questions.forEach(({ name, show_if: conditions = {} }, index) => {
      const isMet = ([trigger, triggerValues]) => triggerValues.some((value) => answers.get(trigger)?.includes(value));
      groups[index].hidden = !Object.entries(conditions).every(isMet);
      if (!groups[index].hidden) answers.set(name, [getGroupValue(groups[index])].flat());
    });
  }
  container.replaceChildren(...groups);
  container.oninput = applyShowIf;
  applyShowIf();
}

// A string, or an array for a multiple-choice question. It is empty if there is no answer.
function getGroupValue(group) {
  if (group.matches(".multiple-choice")) return [...group.querySelectorAll(":checked")].map(({ value }) => value);
  const control = group.querySelector(":checked, textarea, [type=number]");
  if (control?.type === "number" && control.value) return String(control.valueAsNumber); // "05" is 5.
  return control?.value ?? "";
}

export const getAskedGroups = (form) => [...form.querySelectorAll("fieldset:not([hidden])")];
export const isUnanswered = (group) => !String(getGroupValue(group)).trim();
export const isMissingAnswer = (group) => "required" in group.dataset && isUnanswered(group);

export function getFormValues(form) {
  const entries = getAskedGroups(form).map((group) => [group.dataset.name, getGroupValue(group)]);
  return Object.fromEntries(entries.filter(([, value]) => value.length));
}

// `errors` maps question names to messages. Focuses the first invalid question, and returns whether there is one.
export function showErrors(form, errors) {
  const groups = [...form.querySelectorAll("fieldset")];
  for (const group of groups) group.lastChild.textContent = errors.get(group.dataset.name) ?? "";
  const firstInvalid = groups.find((group) => errors.has(group.dataset.name));
  if (firstInvalid) focusQuestion(firstInvalid);
  return Boolean(firstInvalid);
}

// Focuses a choice question's fieldset and not a radio button, on which the arrow keys would answer and not scroll.
export function focusQuestion(group) {
  (group.querySelector("textarea, [type=number]") ?? group).focus();
}
