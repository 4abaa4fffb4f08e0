// Renders the room. The server computes everything except the transcript.

import { getSpan } from "./citations.js";
import { renderHighlightedText } from "./highlighting.js";

export const getElement = (id) => document.getElementById(id);
export const setup = JSON.parse(getElement("setup").textContent);

const { speaker: localSpeaker, names, words } = setup;
export const partner = { A: "B", B: "A" }[localSpeaker];
const formatMessage = (template, speaker) => template.replace("{name}", () => names[speaker] ?? words.both);
const createElement = (tag, properties) => Object.assign(document.createElement(tag), properties);

function createBubble({ speaker, text }, note = "") {
  const item = createElement("li", { className: speaker === (localSpeaker || "B") ? "right" : "" });
  item.append(createElement("div", { className: "bubble", textContent: text }));
  item.append(createElement("small", { textContent: note }));
  return item;
}

export function renderEvent(event) {
  if (event.kind === "say") {
    const item = createBubble(event, words.writers[event.written_by]);
    item.dataset.writer = event.written_by ?? "";
    item.dataset.number = event.number;
    item.firstElementChild.tabIndex = 0;
    getElement("talk").append(item);
  }
  if (event.kind === "retract") getElement("talk").lastElementChild.remove();
  if (event.kind === "rework") getElement("talk").replaceChildren();
}

export function renderOutbox(commands) {
  const sayCommands = commands.filter(({ type }) => type === "say");
  const bubbles = sayCommands.map(({ text }) => createBubble({ speaker: localSpeaker, text }, words.sending));
  getElement("unsent").replaceChildren(...bubbles);
}

export function renderStatus(status) {
  const isOpen = status.phase === "open";
  renderProgress(status);
  renderScenario(status, isOpen);
  renderFinishControls(status, isOpen);
  getElement("ended").hidden = isOpen;
  if (!isOpen) {
    const { kind, speaker, cause } = status.stopped;
    const template = kind === "finish" && status.needs_rework ? words.needsRework : words.stopped[kind];
    const message = template.replace("{cause}", words.causes[cause]);
    getElement("ended").firstElementChild.textContent = formatMessage(message, speaker);
  }
  if (!localSpeaker) return;
  renderLastUtteranceNote(status, isOpen);
  getElement("resume").hidden = status.phase !== "paused";
  getElement("exits").hidden = !isOpen && status.phase !== "paused";
  for (const button of document.querySelectorAll("#pause, #report, #block")) button.hidden = !isOpen;
  getElement("composer").hidden = !isOpen && !getElement("draft").value;
  getElement("send").textContent = getElement("send").dataset[status.begun ? "say" : "propose"];
  getElement("send").disabled = !isOpen || Boolean(status.at_turn_limit) || (status.begun && status.turn !== localSpeaker);
  const turnPrompt = getElement("talk").children.length ? words.yourTurn : words.youOpen;
  let hint = status.turn === localSpeaker ? turnPrompt : formatMessage(words.theirTurn, partner);
  if (status.suggestion) hint = words.chooseReply;
  if (status.at_turn_limit) hint = words.refused.turn_limit;
  getElement("draft").placeholder = status.begun ? hint : getElement("draft").dataset.scenarioHint;
}

function renderProgress(status) {
  for (const seat of document.querySelectorAll(".seat")) {
    const speaker = seat.dataset.seat;
    seat.children[1].textContent = setup.roles[speaker] ? `${setup.roles[speaker]} · ${names[speaker]}` : `${speaker} ${names[speaker]}`;
    const minTurns = setup.minTurns[speaker];
    seat.children[2].textContent = minTurns ? `${status.counted[speaker]}/${minTurns}` : status.counted[speaker];
    seat.classList.toggle("enough", status.counted[speaker] >= minTurns);
  }
  getElement("grounded").hidden = !setup.minGrounded;
  getElement("grounded").textContent = words.grounded.replace("{count}", `${status.grounded}/${setup.minGrounded}`);
  getElement("grounded").classList.toggle("good", status.grounded >= setup.minGrounded);
  getElement("mention").hidden = !setup.needsMention;
  const mentionKey = status.mentioned ? "mentioned" : status.claimed ? "claimed" : "notMentioned";
  getElement("mention").textContent = words[mentionKey];
  getElement("mention").classList.toggle("good", status.mentioned || status.claimed);
}

function renderScenario({ scenario, proposal, begun }, isOpen) {
  getElement("scenario").hidden = !scenario;
  getElement("scenario").lastElementChild.textContent = scenario;
  getElement("agreeing").hidden = begun || !isOpen;
  getElement("proposal").hidden = !proposal;
  if (!proposal) return;
  getElement("proposal").children[0].textContent = formatMessage(words.proposedBy, proposal.speaker);
  getElement("proposal").children[1].textContent = proposal.text;
  getElement("accept").hidden = proposal.speaker !== partner;
}

function renderFinishControls({ begun, blocks, confirmed_by: confirmer, at_turn_limit: isAtLimit }, isOpen) {
  getElement("finishing").hidden = !isOpen || !begun;
  const listFormat = new Intl.ListFormat(document.documentElement.lang, { style: "narrow" });
  const remainingSteps = listFormat.format(blocks.map((rule) => words.blocks[rule]));
  let message = blocks.length ? words.toFinish.replace("{list}", remainingSteps) : words.canFinish;
  if (isAtLimit) message = words.refused.turn_limit;
  if (confirmer) {
    if (confirmer === localSpeaker) message = formatMessage(words.youConfirmed, partner);
    else message = formatMessage(words.partnerConfirmed, confirmer);
  }
  getElement("finishing").firstElementChild.textContent = message;
  if (!localSpeaker) return;
  getElement("claim").hidden = !setup.seesArticle || !blocks.includes("mention") || getElement("talk").children.length < 2;
  getElement("unconfirm").hidden = !confirmer;
  getElement("confirm").hidden = blocks.length > 0 || confirmer === localSpeaker;
  getElement("confirm").classList.toggle("primary", Boolean(confirmer));
}

function renderLastUtteranceNote(status, isOpen) {
  getElement("retract")?.remove();
  const lastBubble = getElement("talk").lastElementChild;
  if (!lastBubble?.classList.contains("right") && !lastBubble?.dataset.writer) return;
  lastBubble.lastElementChild.textContent = words.writers[lastBubble.dataset.writer] ?? words.uncounted[status.last_uncounted] ?? "";
  if (isOpen && status.retractable) {
    const button = createElement("button", { id: "retract", className: "plain", textContent: words.takeBack });
    lastBubble.lastElementChild.append(button);
  }
}

export function renderPresence(presentSpeakers, { isTyping, isOpen }) {
  for (const seat of document.querySelectorAll(".seat")) {
    seat.classList.toggle("present", presentSpeakers.includes(seat.dataset.seat));
  }
  if (!localSpeaker) return;
  const activity = isTyping ? words.typing : isOpen && !presentSpeakers.includes(partner) ? words.away : "";
  getElement("activity").textContent = formatMessage(activity, partner);
}

// Returns true if a notice appears where there was none.
export function renderNotice(notice) {
  const element = getElement("notice");
  const wasHidden = element.hidden;
  element.hidden = !notice || (notice.kind === "resuming" && notice.speaker === localSpeaker);
  if (element.hidden) return false;
  const pausingMessage = notice.speaker ? words.pausesWithoutPartner : words.pausesSoon;
  const message = notice.kind === "resuming" ? words.resuming : pausingMessage.replace("{seconds}", notice.seconds);
  element.textContent = formatMessage(message, notice.speaker);
  return wasHidden;
}

export function renderUnsentScenario(text) {
  getElement("unsent-scenario").hidden = !text;
  getElement("unsent-scenario").lastElementChild.textContent = text;
}

export function renderRefusal(code, articleSpans = []) {
  getElement("refusal").hidden = !code;
  getElement("refusal").dataset.code = code ?? "";
  getElement("refusal").textContent = words.refused[code] ?? "";
  if (!articleSpans.length && !getElement("article").querySelector("mark")) return;
  const [title, text] = getElement("article").children;
  const titleLength = [...title.textContent].length;
  renderHighlightedText(title, title.textContent, articleSpans);
  for (const sentence of text.children) {
    renderHighlightedText(sentence, sentence.textContent, articleSpans, getSpan(sentence)[0] + (titleLength && titleLength + 1));
  }
  if (!articleSpans.length) return;
  getElement("reading").open = true;
  getElement("article").querySelector("mark")?.scrollIntoView({ block: "center" });
}

export function renderConflicts(conflicts) {
  const describe = ({ utterance_value: said, article_value: stated }) =>
    words.conflict.replace(/\{(said|stated)\}/g, (_match, name) => ({ said, stated })[name]);
  getElement("conflict").hidden = !conflicts.length;
  getElement("conflict").firstElementChild.textContent = conflicts.map(describe).join(" ");
}

export function renderClaimOptions(utterances) {
  const createOptions = (texts) => [
    new Option("…", ""),
    ...texts.map((text, index) => new Option(text.slice(0, 80), index)),
  ];
  getElement("claim-utterance").replaceChildren(...createOptions(utterances));
  getElement("claim-sentence").replaceChildren(...createOptions(setup.sentences));
}
