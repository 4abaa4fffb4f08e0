// The message input: persists the draft, handles IME composition, and measures typing time and pasted share.

import { moveSpans, renderHighlightedText } from "./highlighting.js";
import { StoredValue } from "./storage.js";

const EMPTY_DRAFT = { text: "", seconds: 0, pastedCharacters: 0, spans: [] };
const MAX_PAUSE_SECONDS = 30; // the most that one pause adds to the typing time

const MIN_INTERVAL_COUNT = 12;

// Returns the standard deviation over the mean, or null for too few values.
function computeVariation(values) {
  if (values.length < MIN_INTERVAL_COUNT) return null;
  const computeMean = (numbers) => numbers.reduce((sum, number) => sum + number) / numbers.length;
  const mean = computeMean(values);
  return Math.sqrt(computeMean(values.map((value) => (value - mean) ** 2))) / mean;
}

export class Composer {
  #textarea = document.getElementById("draft");
  #highlights = document.getElementById("marks");
  #isComposing = false;
  #compositionEndedAt = false;
  #lastInputAt = null;
  #intervals = [];

  constructor(storageKey, { onSubmit, onEdit, measuresRhythm }) {
    this.measuresRhythm = measuresRhythm;
    // Separate drafts, so that an unsent scenario never becomes the first message.
    this.drafts = {
      say: new StoredValue(`${storageKey}:draft`, EMPTY_DRAFT, () => this.#render()),
      propose: new StoredValue(`${storageKey}:scenario`, EMPTY_DRAFT, () => this.#render()),
    };
    this.storedDraft = this.drafts.say;
    this.#render();
    const textarea = this.#textarea;
    textarea.form.addEventListener("submit", (event) => {
      event.preventDefault();
      onSubmit();
      textarea.focus();
    });
    // Pressing Send must not take the focus, or a phone's keyboard would close after each message.
    document.getElementById("send").addEventListener("mousedown", (event) => event.preventDefault());
    textarea.addEventListener("input", (event) => {
      this.#recordInput(event);
      onEdit();
    });
    textarea.addEventListener("compositionstart", () => (this.#isComposing = true));
    textarea.addEventListener("compositionend", (event) => {
      this.#isComposing = false;
      this.#compositionEndedAt = event.timeStamp;
    });
    textarea.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || this.#isCandidateSelection(event)) return;
      event.preventDefault();
      if (!event.repeat) onSubmit();
    });
  }

  // Chrome sends the Enter that picks a candidate before compositionend, and Safari just after it.
  // Key code 229 alone cannot tell: some input methods on macOS put it on a real Enter too.
  #isCandidateSelection(event) {
    const isSameKeystroke = this.#compositionEndedAt !== false && event.timeStamp - this.#compositionEndedAt < 50;
    this.#compositionEndedAt = false;
    return this.#isComposing || event.isComposing || (isSameKeystroke && event.keyCode === 229);
  }

  get text() {
    return this.#textarea.value;
  }

  get hasHighlights() {
    return Boolean(this.storedDraft.get().spans?.length);
  }

  selectDraft(commandType) {
    this.storedDraft = this.drafts[commandType];
    this.#render();
  }

  takeMessage() {
    const { seconds, pastedCharacters } = this.storedDraft.get();
    const message = { text: this.text, seconds, pasted: pastedCharacters / (this.text.length || 1) };
    if (this.measuresRhythm) message.rhythm = computeVariation(this.#intervals.splice(0));
    this.storedDraft.set(null);
    this.#lastInputAt = null;
    this.#render();
    return message;
  }

  // Prepends a refused or retracted message to the current draft.
  restoreMessage({ type = "say", text, seconds = 0, pasted = 0 }, spans = []) {
    const draft = this.drafts[type].get();
    this.drafts[type].set({
      spans,
      text: draft.text ? `${text}\n${draft.text}` : text,
      seconds: draft.seconds + seconds,
      pastedCharacters: draft.pastedCharacters + pasted * text.length,
    });
    this.#render();
    this.focus();
  }

  setText(text) {
    this.storedDraft.set({ ...EMPTY_DRAFT, text });
    this.#render();
    this.focus();
  }

  focus() {
    this.#textarea.focus({ preventScroll: true });
  }

  #recordInput(event) {
    const draft = this.storedDraft.get();
    const pauseSeconds = this.#lastInputAt === null ? 0 : (event.timeStamp - this.#lastInputAt) / 1000;
    this.#lastInputAt = event.timeStamp;
    if (this.measuresRhythm && pauseSeconds) this.#intervals.push(pauseSeconds);
    const insertedLength = event.data?.length ?? Math.max(this.text.length - draft.text.length, 0);
    const pastedLength = /^insertFrom(Paste|Drop)/.test(event.inputType) ? insertedLength : 0;
    this.storedDraft.set({
      text: this.text,
      spans: moveSpans(draft.spans ?? [], draft.text, this.text),
      seconds: draft.seconds + Math.min(pauseSeconds, MAX_PAUSE_SECONDS),
      pastedCharacters: Math.min(draft.pastedCharacters + pastedLength, this.text.length),
    });
    this.#render();
  }

  #render() {
    const { text, spans } = this.storedDraft.get();
    if (this.#textarea.value !== text) this.#textarea.value = text;
    renderHighlightedText(this.#highlights, text, spans);
  }
}
