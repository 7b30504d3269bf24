// A radio button cannot be unchecked, so an optional choice gets a button that clears it.

export function addClearButtons(form) {
  for (const group of form.querySelectorAll("fieldset:not([data-required]):has([type=radio])")) {
    const button = document.getElementById("clear-button").content.firstElementChild.cloneNode(true);
    button.addEventListener("click", () => {
      for (const input of group.querySelectorAll(":checked")) input.checked = false;
      group.dispatchEvent(new Event("input", { bubbles: true }));
      group.focus();
    });
    group.lastChild.before(button);
  }
}
