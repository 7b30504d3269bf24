// Renders the questions of the console's preview with the annotator's own code. Nothing is submitted.

import { renderQuestions } from "./questions.js";

document.querySelectorAll("[data-questions]").forEach((container, index) => {
  renderQuestions(container, JSON.parse(container.dataset.questions), new Map(), `${index} `);
});
