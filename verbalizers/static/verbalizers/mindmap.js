// Draws each .mind-map from the JSON inside it, or at its data-source. The trees are nested lists, so the browser
// lays them out and no two words can overlap. Text is inserted only as text nodes.
"use strict";

(() => {
  const INITIAL_WORD_COUNT = 20; // Per tree.
  const ZOOM = { min: 0.2, max: 2.5, step: 1.25, readable: 0.85 };
  const formatNumber = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 }).format;

  function createElement(tag, properties = {}, ...children) {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...children);
    return element;
  }

  const createButton = (className, text, onclick, properties = {}) =>
    createElement("button", { type: "button", className, onclick, ...properties }, text);
  const getPathFromRoot = (word) => (word ? [...getPathFromRoot(word.parentWord), word] : []);
  const renderExample = (parts) =>
    createElement(
      "p",
      { dir: "auto" },
      ...parts.map((part, index) => (index % 2 ? createElement("mark", {}, part) : part)),
    );

  function renderTable(headings, rows) {
    const createCell = (tag) => (content, index) =>
      createElement(tag, { className: index > 1 ? "number" : "" }, content);
    const body = rows.map((row) => createElement("tr", {}, ...row.map(createCell("td"))));
    const head = createElement("thead", {}, createElement("tr", {}, ...headings.map(createCell("th"))));
    return createElement("table", {}, head, createElement("tbody", {}, ...body));
  }

  class MindMap {
    zoom = 1;

    constructor(container, { maps, note }) {
      this.canvas = createElement("div", { className: "map-canvas" });
      this.view = createElement(
        "div",
        { className: "map-view", tabIndex: 0, role: "group", ariaLabel: "Trees" },
        this.canvas,
      );
      this.panel = createElement("div", { className: "map-panel" });
      this.status = createElement("span", { className: "muted small", role: "status" });
      this.searchInput = createElement("input", {
        type: "search",
        placeholder: "Find a word",
        ariaLabel: "Find a word",
      });
      this.searchInput.oninput = () => this.searchWords();
      this.searchInput.onkeydown = (event) => event.key === "Enter" && this.selectNextMatch();
      this.wordCountInput = createElement("input", { type: "range", min: 1, oninput: () => this.showTopWords() });
      const mapSelect = createElement("select", { ariaLabel: "Model", hidden: maps.length < 2 });
      mapSelect.append(...maps.map((map) => createElement("option", {}, map.title)));
      mapSelect.onchange = () => this.drawMap(maps[mapSelect.selectedIndex]);
      const zoom = createElement(
        "span",
        { className: "row" },
        createButton("", "−", () => this.setZoom(this.zoom / ZOOM.step), { ariaLabel: "Zoom out" }),
        createButton("", "+", () => this.setZoom(this.zoom * ZOOM.step), { ariaLabel: "Zoom in" }),
        createButton("", "Fit", () => this.fitToView(ZOOM.min)),
      );
      const words = createElement("label", { className: "row" }, "Words", this.wordCountInput);
      this.legend = createElement("div", { className: "map-legend row" });
      container.replaceChildren(
        createElement("p", { className: "muted", hidden: !note }, note ?? ""),
        createElement("div", { className: "map-tools row" }, mapSelect, this.searchInput, words, zoom, this.status),
        this.legend,
        createElement("div", { className: "map-body" }, this.view, this.panel),
      );
      this.bindPointerEvents();
      this.drawMap(maps[0]);
    }

    drawMap({ trees, legend = [] }) {
      this.legend.replaceChildren(
        ...legend.map(([shade, text]) => createElement("span", { className: `map-word ${shade}` }, text)),
      );
      this.words = trees.flatMap((tree) => tree.words);
      this.canvas.replaceChildren(...trees.map((tree) => this.drawTree(tree)));
      this.wordCountInput.max = Math.max(1, ...trees.map((tree) => tree.words.length));
      this.wordCountInput.value = trees.length > 2 ? INITIAL_WORD_COUNT / 2 : INITIAL_WORD_COUNT;
      this.searchInput.value = "";
      this.matches = [];
      this.showTopWords();
      // Lay the trees out side by side if they stay readable, and otherwise stack them.
      this.canvas.classList.remove("stacked");
      this.canvas.classList.toggle("stacked", this.computeFitZoom() < ZOOM.readable);
      this.fitToView(ZOOM.readable);
      this.panel.replaceChildren();
      if (this.words.length) this.renderDetails(this.words[0]);
    }

    drawTree(tree) {
      const rootList = createElement("ul");
      tree.words.forEach((word, rank) => {
        Object.assign(word, {
          tree,
          rank,
          parentWord: tree.words[word.parent],
          children: [],
          list: createElement("ul"),
        });
        word.label = createButton(`map-word ${word.shade ?? ""}`, createElement("bdi", {}, word.word), () =>
          this.selectWord(word),
        );
        word.label.style.setProperty("--size", word.size);
        word.foldButton = createButton("map-fold", "", () => this.toggleChildren(word));
        word.item = createElement("li", {}, createElement("span", {}, word.label, word.foldButton), word.list);
        word.parentWord?.children.push(word);
        (word.parentWord?.list ?? rootList).append(word.item);
      });
      const empty = createElement(
        "p",
        { className: "muted", hidden: tree.words.length > 0 },
        "No word speaks for this.",
      );
      return createElement(
        "section",
        { className: "map-tree" },
        createElement("h3", { dir: "auto" }, `Towards ${tree.name}`),
        rootList,
        empty,
      );
    }

    // A word outranks its descendants, so the top words always form a connected subtree.
    showTopWords() {
      for (const word of this.words) word.item.hidden = word.rank >= this.wordCountInput.valueAsNumber;
      this.revealWords(this.matches);
      this.fitToView(this.zoom, this.zoom);
    }

    revealWords(words) {
      for (const word of words.flatMap(getPathFromRoot)) word.item.hidden = false;
      this.updateVisibility();
    }

    toggleChildren(word) {
      const collapse = word.children.every((child) => !child.item.hidden);
      this.preserveScrollAnchor(word.label, () => {
        for (const child of word.children) child.item.hidden = collapse;
        this.updateVisibility();
      });
    }

    updateVisibility() {
      for (const word of this.words) {
        const visibleChildren = word.children.filter((child) => !child.item.hidden);
        const hiddenCount = word.children.length - visibleChildren.length;
        word.list.hidden = !visibleChildren.length;
        word.foldButton.hidden = !word.children.length;
        word.foldButton.textContent = hiddenCount ? `+${hiddenCount}` : "−";
        word.foldButton.ariaLabel = hiddenCount ? `Unfold ${hiddenCount} more under ${word.word}` : `Fold ${word.word}`;
        for (const child of word.children) child.item.classList.toggle("last", child === visibleChildren.at(-1));
      }
      const visibleCount = this.words.filter((word) =>
        getPathFromRoot(word).every((ancestor) => !ancestor.item.hidden),
      ).length;
      const matchSummary = this.searchInput.value.trim() ? `${this.matches.length} found. ` : "";
      this.status.textContent = `${matchSummary}${visibleCount} of ${this.words.length} words shown.`;
    }

    searchWords() {
      const normalizeText = (text) =>
        text
          .normalize("NFD")
          .replace(/[\u0300-\u036f]/g, "")
          .toLowerCase();
      const query = normalizeText(this.searchInput.value.trim());
      const isPartialMatch = (word) => normalizeText(word.word) !== query;
      this.matches = this.words.filter((word) => query && normalizeText(word.word).includes(query));
      this.matches.sort((a, b) => isPartialMatch(a) - isPartialMatch(b));
      for (const word of this.words) word.label.classList.toggle("found", this.matches.includes(word));
      this.showTopWords();
      if (this.matches.length) this.selectWord(this.matches[0]);
    }

    selectNextMatch() {
      if (this.matches.length)
        this.selectWord(this.matches[(this.matches.indexOf(this.selectedWord) + 1) % this.matches.length]);
    }

    selectWord(word) {
      this.preserveScrollAnchor(word.label, () => this.revealWords([word]));
      const [label, view] = [word.label, this.view].map((part) => part.getBoundingClientRect());
      if (label.left < view.left || label.right > view.right || label.top < view.top || label.bottom > view.bottom) {
        this.view.scrollBy(label.x + label.width / 2 - view.x - view.width / 2, label.y - view.y - view.height / 2);
      }
      const hadFocus = this.panel.contains(document.activeElement);
      this.renderDetails(word);
      if (hadFocus) this.panel.querySelector("h3").focus({ preventScroll: true });
    }

    renderDetails(word) {
      this.selectedWord = word;
      const path = getPathFromRoot(word);
      for (const other of this.words) {
        other.label.classList.toggle("on-path", path.includes(other));
        other.label.ariaCurrent = other === word ? "true" : null;
      }
      const createLink = (other) => createButton("link", other.word, () => this.selectWord(other));
      const children = word.children.map((child) =>
        createElement("li", {}, createLink(child), renderExample(child.example)),
      );
      const rows = word.tree.words.map((other) => [other.rank + 1, createLink(other), formatNumber(other.score)]);
      const ranking = createElement(
        "div",
        { className: "scroll map-ranking" },
        renderTable(["Rank", "Word", "Score"], rows),
      );
      const tableRows = ranking.querySelector("tbody").rows;
      for (const other of [word, ...word.children])
        tableRows[other.rank].className = other === word ? "chosen" : "child";
      const summary = [`Towards ${word.tree.name}`, `rank ${word.rank + 1}`, `weight ${formatNumber(word.weight)}`];
      if (word.parentWord) summary.push(`similarity to its parent ${formatNumber(word.similarity)}`);
      const details = createElement(
        "div",
        { className: "map-details", tabIndex: 0, role: "group", ariaLabel: "The chosen word" },
        createElement(
          "h3",
          { tabIndex: -1 },
          ...path.slice(0, -1).flatMap((ancestor) => [createLink(ancestor), " › "]),
          word.word,
        ),
        createElement("p", { className: "muted" }, `${summary.join(", ")}. ${word.remark ?? ""}`),
        renderExample(word.example),
        createElement("h4", {}, children.length ? "Words that hang from it" : "No word hangs from it"),
        createElement("ul", {}, ...children),
      );
      this.panel.replaceChildren(details, ranking);
      ranking.scrollTop = tableRows[word.rank].offsetTop - 2 * tableRows[0].offsetTop;
    }

    // Apply `change` and scroll so that `anchor` does not move. The trees expand in both directions.
    preserveScrollAnchor(anchor, change) {
      const before = anchor.getBoundingClientRect();
      change();
      const after = anchor.getBoundingClientRect();
      if (before.width) this.view.scrollBy(after.x - before.x, after.y - before.y);
    }

    setZoom(requestedZoom) {
      const { view } = this;
      const zoom = Math.min(Math.max(requestedZoom, ZOOM.min), ZOOM.max);
      const ratio = zoom / this.zoom;
      const [left, top] = [
        (view.scrollLeft + view.clientWidth / 2) * ratio - view.clientWidth / 2,
        view.scrollTop * ratio,
      ];
      this.canvas.style.zoom = this.zoom = zoom;
      view.scrollTo(left, top);
    }

    computeFitZoom() {
      return (this.zoom * (this.view.clientWidth - 2)) / this.canvas.getBoundingClientRect().width;
    }

    // Zoom to the view's width, clamped to `min` and `max`, and scroll to the roots.
    fitToView(min, max = 1) {
      this.setZoom(Math.min(Math.max(this.computeFitZoom(), min), max));
      const [first, view] = [this.canvas.firstChild, this.view].map((part) => part.getBoundingClientRect());
      const stacked = this.canvas.classList.contains("stacked");
      this.view.scrollTo(stacked ? 0 : this.view.scrollLeft + first.x - view.x - view.width / 2, 0);
    }

    bindPointerEvents() {
      const { view } = this;
      view.onpointermove = (event) => {
        if (event.pointerType === "mouse" && event.buttons === 1) view.scrollBy(-event.movementX, -event.movementY);
      };
      view.onwheel = (event) => {
        if (!event.ctrlKey && !event.metaKey) return;
        event.preventDefault();
        this.setZoom(this.zoom * ZOOM.step ** (-event.deltaY / 100));
      };
    }
  }

  async function initializeMap(container) {
    const showError = (text) => container.replaceChildren(createElement("p", { className: "empty" }, text));
    let data;
    try {
      data = container.dataset.source
        ? await (await fetch(container.dataset.source)).json()
        : JSON.parse(container.textContent);
    } catch {
      return showError("The trees could not be loaded. Reload the page to try again.");
    }
    return data.reason ? showError(data.reason) : new MindMap(container, data);
  }

  // Initialize each map lazily, once it is visible and therefore has a size to fit.
  const observer = new IntersectionObserver((entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      observer.unobserve(target);
      initializeMap(target);
    }
  });
  document.querySelectorAll(".mind-map").forEach((container) => observer.observe(container));
})();
