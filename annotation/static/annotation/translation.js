// Translates the scripts' messages with the table that the page embeds. The result is text, never HTML.

const translations = new Map(Object.entries(JSON.parse(document.getElementById("translations")?.textContent ?? "{}")));

export function translate(message, values = {}) {
  return (translations.get(message) ?? message).replace(/\{(\w+)\}/g, (field, name) => values[name] ?? field);
}
