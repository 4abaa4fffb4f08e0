// The room's client. A command stays in the outbox, in localStorage, until the server has stored or refused it.

import { setTitleNotice, playChime } from "./notifications.js";
import { CandidatePicker } from "./candidates.js";
import { CitationSelector } from "./citations.js";
import { Composer } from "./composer.js";
import { Connection } from "./connection.js";
import { DraftCitations } from "./draft_citations.js";
import * as view from "./room_view.js";
import { preserveScroll, scrollToBottom } from "./viewport.js";
import { StoredValue } from "./storage.js";

const { getElement, setup, partner } = view;
const localSpeaker = setup.speaker;
const TYPING_INTERVAL_MS = 2500;
const RESEND_DELAY_MS = 2000;
const BUTTON_COMMANDS = ["accept", "retract", "confirm", "unconfirm", "pause", "skip"];

const utteranceEvents = [];
const sentCommands = new Map(); // this tab's commands by id, to restore the draft after a retraction
let status = null;
let lastEventNumber = 0;
let presentSpeakers = [];
let warnedText = null; // the draft whose conflicts are displayed; sending it again sends it anyway
let typingTimer = null;
let typingSentAt = -Infinity;

const outbox = new StoredValue(`${setup.storageKey}:outbox`, [], () => view.renderOutbox(outbox.get()));
const composer = localSpeaker && new Composer(setup.storageKey, { onSubmit: submitDraft, onEdit: handleEdit, measuresRhythm: setup.isCrowd });
const connection = new Connection(() => `${setup.socket}?after=${lastEventNumber}`, {
  onOpen: resendOutbox,
  onFrame: (frame) => preserveScroll(() => frameHandlers[frame.type]?.(frame)),
});

const citationSelector = new CitationSelector(getElement("talk"), {
  onSelect: requestCitations,
  onCorrect(item, citations) {
    if (item) sendCommand({ type: "cite", number: Number(item.dataset.number), citations });
    else draftCitations.set(citations.length ? citations : null);
  },
  getDraft: () => (draftCitations && canSpeak() ? { citations: draftCitations.get() ?? [], isEditable: true } : null),
});
const draftCitations = setup.mustCite && new DraftCitations(setup.storageKey, { onChange: renderDraftCitations });
const candidatePicker = getElement("candidates") && new CandidatePicker(setup.storageKey, {
  onChoose(fields) {
    if (!outbox.get().some(({ type }) => type === "choose")) sendCommand({ type: "choose", ...fields });
    composer.focus();
  },
});

const canSpeak = () => status?.phase === "open" && status.begun;

function renderDraftCitations() {
  draftCitations.render(canSpeak());
  if (draftCitations.get() && getElement("refusal").dataset.code === "must_cite") view.renderRefusal(null);
  if (!citationSelector.selected && warnedText === null) citationSelector.clear();
}

function restoreMessage(command, spans) {
  composer.restoreMessage(command, spans);
  if (draftCitations && command.citations) draftCitations.set(command.citations);
}

function requestCitations() {
  const item = citationSelector.selected;
  if (item?.isConnected && setup.seesArticle) connection.send({ type: "citations", number: Number(item.dataset.number) });
  else if (item) citationSelector.clear();
}

const frameHandlers = {
  events(frame) {
    const newEvents = frame.events.filter((event) => event.number > lastEventNumber);
    if (frame.status.number < lastEventNumber) return location.reload();
    const lastNumber = frame.more ? frame.events.at(-1).number : frame.status.number;
    if (lastNumber !== lastEventNumber + newEvents.length) return connection.reconnect();
    newEvents.forEach(applyEvent);
    if (frame.more) return;
    const isLive = status !== null;
    status = frame.status;
    renderStatus();
    updatePresence();
    if (newEvents.some((event) => event.kind !== "say" && !sentCommands.has(event.id))) requestCitations();
    else if (status.phase !== "open" || !citationSelector.selected?.isConnected) requestCitations();
    if (isLive && document.hidden && newEvents.some((event) => event.speaker === partner && event.kind !== "cite")) {
      playChime();
      setTitleNotice(setup.words.yourTurn);
    }
    if (isLive && localSpeaker && newEvents.at(-1)?.kind === "report") {
      setTimeout(() => getElement("ended").lastElementChild.click(), 1500);
    }
  },
  stored: ({ id }) => removeFromOutbox(id),
  citations({ number, speaker, citations, source }) {
    if (number !== Number(citationSelector.selected?.dataset.number)) return;
    getElement("reading").open = true;
    citationSelector.show({ citations, source, isEditable: speaker === localSpeaker && status.phase === "open" });
  },
  refused({ id, code, in_utterance: spans, in_article: articleSpans, conflicts, citations }) {
    if (!localSpeaker) return;
    if (code === "try_again") setTimeout(resendOutbox, RESEND_DELAY_MS);
    const command = code === "try_again" || code === "flooding" ? null : removeFromOutbox(id);
    if (command?.type === "say" || command?.type === "propose") restoreMessage(command, spans);
    if (command?.type === "cite") requestCitations();
    if (status) renderStatus();
    if (code === "conflict") return command && showConflicts(conflicts, citations);
    // Why a text came back matters more than a stale click that was refused right after it.
    if (command?.text || getElement("refusal").hidden) view.renderRefusal(code, articleSpans);
  },
  presence(frame) {
    presentSpeakers = frame.present;
    updatePresence();
  },
  notice({ notice }) {
    const isNew = view.renderNotice(notice);
    if (isNew && localSpeaker) playChime();
    if (isNew && document.hidden) setTitleNotice(getElement("notice").textContent);
  },
  typing({ speaker }) {
    if (speaker === partner) setTyping(true);
  },
  pong({ number }) {
    if (number > lastEventNumber) connection.reconnect();
    else resendOutbox();
  },
};

function showConflicts(conflicts, citations = []) {
  if (!conflicts.length && warnedText === null) return;
  warnedText = conflicts.length ? composer.text : null;
  view.renderConflicts(conflicts);
  citationSelector.clear();
  if (!conflicts.length) return;
  getElement("reading").open = true;
  citationSelector.show({ citations });
}

function renderStatus() {
  if (composer) {
    composer.selectDraft(status.begun ? "say" : "propose");
    const ownScenario = removeSuggestions(composer.drafts.propose.get().text);
    view.renderUnsentScenario(status.begun && ownScenario !== status.scenario ? ownScenario : "");
  }
  view.renderStatus(status);
  if (draftCitations) renderDraftCitations();
  candidatePicker?.render(status.phase === "open" ? status.suggestion : null);
}

function removeSuggestions(text) {
  const suggestions = [...document.querySelectorAll(".suggestions button")].map((button) => button.textContent);
  return text.split("\n").filter((line) => !suggestions.includes(line)).join("\n").trim();
}

const getLastUtteranceNumber = () => utteranceEvents.at(-1)?.number ?? 0;

function applyEvent(event) {
  lastEventNumber = event.number;
  view.renderEvent(event);
  const command = removeFromOutbox(event.id);
  if (command) view.renderRefusal(null);
  if (event.speaker === partner) setTyping(false);
  if (event.kind === "say") utteranceEvents.push(event);
  if (event.kind === "rework") utteranceEvents.length = 0;
  if (event.kind === "retract") {
    const retracted = utteranceEvents.pop();
    if (command && !retracted.written_by) restoreMessage(sentCommands.get(retracted.id) ?? retracted);
  }
}

// A command names what was displayed when it was given, since it may reach the server much later.
function sendCommand(fields) {
  const command = { number: getLastUtteranceNumber(), resumed: status.resumed, ...fields };
  // crypto.randomUUID is missing over plain HTTP on a LAN.
  const id = [...crypto.getRandomValues(new Uint32Array(4))].map((value) => value.toString(36)).join("-");
  // The server rejects a lone surrogate as invalid JSON, and its refusal would then carry no command id.
  if (command.text) command.text = command.text.replace(/\p{Surrogate}/gu, "\ufffd");
  sentCommands.set(id, command);
  outbox.set([...outbox.get(), { ...command, id }]);
  view.renderOutbox(outbox.get());
  connection.send({ ...command, id });
}

function resendOutbox() {
  outbox.get().forEach((command) => connection.send(command));
}

function removeFromOutbox(id) {
  const pendingCommands = outbox.get();
  const command = pendingCommands.find((candidate) => candidate.id === id);
  const remainingCommands = pendingCommands.filter((candidate) => candidate !== command);
  if (command) outbox.set(remainingCommands.length ? remainingCommands : null);
  view.renderOutbox(remainingCommands);
  return command;
}

function submitDraft() {
  if (!status || !composer.text.trim()) return;
  const awaitsReply = status.turn !== localSpeaker || outbox.get().some(({ type }) => type === "say");
  if (status.phase !== "open") return view.renderRefusal("not_open");
  if (status.at_turn_limit) return view.renderRefusal("turn_limit");
  if (status.begun && awaitsReply) return view.renderRefusal("not_your_turn");
  const citations = status.begun && draftCitations ? draftCitations.get() : undefined;
  if (citations === null) return view.renderRefusal("must_cite");
  if ([...composer.text].length > setup.maxText) return view.renderRefusal("too_long");
  view.renderRefusal(null);
  const checksConflicts = composer.text !== warnedText;
  showConflicts([]);
  citationSelector.clear();
  const type = status.begun ? "say" : "propose";
  sendCommand({ type, check_conflicts: checksConflicts, citations, ...composer.takeMessage() });
  if (citations) draftCitations.set(null);
  typingSentAt = -Infinity;
  if (status.begun) scrollToBottom();
}

function handleEdit() {
  if (!composer.hasHighlights) view.renderRefusal(null);
  if (!composer.text) showConflicts([]);
  if (performance.now() - typingSentAt < TYPING_INTERVAL_MS) return;
  typingSentAt = performance.now();
  connection.send({ type: "typing" }, { expectsResponse: false });
}

function setTyping(isTyping) {
  clearTimeout(typingTimer);
  typingTimer = isTyping ? setTimeout(() => setTyping(false), TYPING_INTERVAL_MS + 1500) : null;
  updatePresence();
}

function updatePresence() {
  view.renderPresence(presentSpeakers, { isTyping: typingTimer !== null || status?.awaits_model, isOpen: status?.phase === "open" });
}

document.addEventListener("click", ({ target }) => {
  const isPending = outbox.get().some(({ type }) => type === target.id);
  if (BUTTON_COMMANDS.includes(target.id) && !isPending) {
    sendCommand({ type: target.id, ...(target.id === "accept" && { number: status.proposal.number }) });
  }
  if (target.id === "send-anyway") {
    warnedText = composer.text;
    submitDraft();
  }
  if (["accept", "skip", "send-anyway"].includes(target.id)) composer.focus();
  if (target.id === "claim") view.renderClaimOptions(utteranceEvents.map(({ text }) => text));
  if (target.dataset.opens) getElement(target.dataset.opens).showModal();
  if (target.matches(".suggestions button")) {
    composer.setText([removeSuggestions(composer.text), target.textContent].filter(Boolean).join("\n"));
  }
});

for (const form of document.querySelectorAll("dialog form")) {
  form.addEventListener("submit", ({ submitter }) => {
    const fields = [...new FormData(form)].map(([name, value]) => [name, name === "text" ? value : Number(value)]);
    if (submitter.value) sendCommand({ type: submitter.value, ...Object.fromEntries(fields) });
  });
}

document.addEventListener("visibilitychange", () => setTitleNotice(""));
view.renderOutbox(outbox.get());
