import { playChime, requestNotifications, setTitleNotice, showNotification } from "./notifications.js";
import { Connection } from "./connection.js";

const lobby = document.getElementById("lobby");
let state;
let alertText = "";
let answerDeadline = 0;
// The link in a paused room opens this page with ?resume=ROOM.
const resumedRoom = Number(new URLSearchParams(location.search).get("resume"));
let pendingCommand = resumedRoom ? { type: "start", room: resumedRoom } : null;
history.replaceState(null, "", location.pathname);

const connection = new Connection(() => `${lobby.dataset.socket}?language=${document.documentElement.lang}`, {
  onOpen() {
    if (pendingCommand && connection.send(pendingCommand)) pendingCommand = null;
  },
  onFrame(frame) {
    if (frame.type === "go") location.assign(frame.url);
    if (frame.type !== "view") return;
    renderLobby(frame.html);
    if (frame.state !== state) lobby.querySelector(".primary")?.focus({ preventScroll: true });
    const newAlertText = lobby.querySelector("[data-alert]")?.dataset.alert ?? "";
    if (newAlertText && newAlertText !== alertText) {
      playChime();
      showNotification(newAlertText);
    }
    alertText = newAlertText;
    setTitleNotice(alertText);
    state = frame.state;
    answerDeadline = performance.now() + 1000 * frame.seconds_left;
    renderCountdown();
  },
});

function renderCountdown() {
  const element = lobby.querySelector("[data-countdown]");
  const seconds = Math.max(Math.ceil((answerDeadline - performance.now()) / 1000), 0);
  if (element) element.textContent = element.dataset.countdown.replace("{seconds}", seconds);
}
setInterval(renderCountdown, 500);

// Only the child elements that changed are replaced, so that a button does not vanish in the middle of a click.
function renderLobby(html) {
  const container = Object.assign(document.createElement("div"), { innerHTML: html });
  const oldChildren = [...lobby.children];
  const newChildren = [...container.children];
  newChildren.forEach((child, index) => {
    child.renderedHtml = child.outerHTML; // the countdown changes the element afterwards
    if (!oldChildren[index]) lobby.append(child);
    else if (oldChildren[index].renderedHtml !== child.renderedHtml) oldChildren[index].replaceWith(child);
  });
  oldChildren.slice(newChildren.length).forEach((child) => child.remove());
}

lobby.addEventListener("click", ({ target }) => {
  const { send: commandType, room, version } = target.closest("[data-send]")?.dataset ?? {};
  if (!commandType) return;
  if (commandType === "start" && document.getElementById("crowd-progress")) requestNotifications();
  const command = { type: commandType, room: room ? Number(room) : null, version: Number(version) };
  if (!connection.send(command, { expectsResponse: false })) pendingCommand = command;
});
