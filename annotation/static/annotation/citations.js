// Selecting an utterance highlights the sentences that it cites. A tap on a sentence then corrects them.

const DOUBLE_CLICK_MS = 300;

const overlaps = ([start, end], [otherStart, otherEnd]) => start < otherEnd && otherStart < end;
export const getSpan = (sentence) => sentence.dataset.span.split(",").map(Number);

export class CitationSelector {
  #sentences = [...document.querySelectorAll(".sentence")];
  #hint = document.getElementById("citation-hint");
  #grounding = null;
  selected = null;

  // onSelect(item) must lead to a call of show(). onCorrect(item, citations) stores a correction.
  // getDraft() gives the grounding to show while no utterance is selected; its corrections have a null item.
  constructor(list, { onSelect, onCorrect, getDraft = () => null }) {
    this.getDraft = getDraft;
    const handleActivation = ({ target }) => {
      if (!getSelection().isCollapsed) return; // the end of a text selection
      const item = list.contains(target) && target.closest(".bubble, .citation")?.closest("li");
      const sentence = target.closest(".sentence[role=button]");
      if (item) {
        const isNew = item !== this.selected;
        this.clear();
        if (!isNew) return;
        this.selected = item;
        item.classList.add("selected");
        onSelect(item);
      } else if (sentence) {
        const citations = this.#toggleSentence(getSpan(sentence));
        this.show({ citations, source: "", isEditable: true }, { scroll: false });
        onCorrect(this.selected, citations);
      }
    };
    // A mouse's click on a sentence waits, since it may start a double click that selects a word.
    let clickTimer = null;
    document.addEventListener("click", (event) => {
      if (event.detail > 1) clearTimeout(clickTimer);
      const shouldWait = event.pointerType === "mouse" && event.target.closest(".sentence");
      if (shouldWait) clickTimer = setTimeout(handleActivation, DOUBLE_CLICK_MS, event);
      else handleActivation(event);
    });
    document.addEventListener("keydown", (event) => {
      if (event.key === "Escape") this.clear();
      if (!["Enter", " "].includes(event.key) || !event.target.matches(".bubble, .sentence")) return;
      event.preventDefault();
      handleActivation(event);
    });
  }

  // The first tap replaces an automatic citation, so that one tap corrects a wrong one. Later taps add.
  #toggleSentence(span) {
    const { citations, source } = this.#grounding;
    const others = citations.filter((citation) => !overlaps(citation, span));
    if (others.length < citations.length) return others;
    return source === "automatic" ? [span] : [...citations, span];
  }

  show(grounding, { scroll = true } = {}) {
    this.#grounding = grounding;
    const { citations = [], isEditable = false } = grounding ?? {};
    for (const sentence of this.#sentences) {
      const isCited = citations.some((citation) => overlaps(citation, getSpan(sentence)));
      sentence.classList.toggle("cited", isCited);
      for (const [name, value] of Object.entries({ role: "button", tabindex: 0, "aria-pressed": isCited })) {
        if (isEditable) sentence.setAttribute(name, value);
        else sentence.removeAttribute(name);
      }
    }
    const { none, editable } = this.#hint.dataset;
    this.#hint.textContent = [!citations.length && none, isEditable && editable].filter(Boolean).join(" ");
    this.#hint.hidden = !grounding || !this.selected || !this.#hint.textContent;
    const first = scroll && citations.length && this.#sentences.find((item) => overlaps(citations[0], getSpan(item)));
    if (first) first.scrollIntoView({ block: "nearest" });
  }

  clear() {
    this.selected?.classList.remove("selected");
    this.selected = null;
    this.show(this.getDraft(), { scroll: false });
  }
}
