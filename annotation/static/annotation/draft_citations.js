// The sentences that a speaker who must cite has picked for their draft: null until they choose, and [] for none.

import { getSpan } from "./citations.js";
import { StoredValue } from "./storage.js";

export class DraftCitations {
  #row = document.getElementById("citing");
  #checkbox = document.getElementById("no-citation");

  constructor(storageKey, { onChange }) {
    this.onChange = onChange;
    this.stored = new StoredValue(`${storageKey}:citations`, null, () => this.set(this.get()));
    this.#checkbox.addEventListener("change", () => this.set(this.#checkbox.checked ? [] : null));
  }

  get() {
    return this.stored.get();
  }

  set(citations) {
    this.stored.set(citations);
    this.onChange();
  }

  render(isVisible) {
    const citations = this.get();
    const isCited = (sentence) => citations?.some(([start]) => start === getSpan(sentence)[0]);
    const quotes = [...document.querySelectorAll(".sentence")].filter(isCited).map(({ textContent }) => `“${textContent}”`);
    const label = this.#row.firstElementChild;
    label.textContent = quotes.join(" ") || (citations ? "" : label.dataset.prompt);
    this.#checkbox.checked = citations?.length === 0;
    this.#row.hidden = !isVisible;
  }
}
