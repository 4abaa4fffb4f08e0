// The two replies of a model, of which its partner picks one. Edits persist until the next pair arrives.

import { StoredValue } from "./storage.js";

export class CandidatePicker {
  #form = document.getElementById("candidates");
  #textareas = [...this.#form.querySelectorAll("textarea")];
  #suggestion = null;

  constructor(storageKey, { onChoose }) {
    this.edits = new StoredValue(`${storageKey}:candidates`, {}, () => this.render(this.#suggestion));
    this.#form.addEventListener("input", () => {
      this.edits.set({ number: this.#suggestion.number, texts: this.#textareas.map(({ value }) => value) });
    });
    this.#form.addEventListener("submit", (event) => {
      event.preventDefault();
      const index = Number(event.submitter.value);
      onChoose({ suggestion: this.#suggestion.number, index, text: this.#textareas[index].value });
    });
  }

  render(suggestion) {
    this.#suggestion = suggestion;
    this.#form.hidden = !suggestion;
    if (!suggestion) return;
    const edits = this.edits.get();
    (edits.number === suggestion.number ? edits : suggestion).texts.forEach((text, index) => {
      if (this.#textareas[index].value !== text) this.#textareas[index].value = text;
    });
  }
}
