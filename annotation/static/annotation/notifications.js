// Notifies a user who is in another tab, with the page title, a sound and, if they allow it, a notification.

const originalTitle = document.title;
let audioContext;

// Browsers allow audio only after a user gesture.
for (const gesture of ["click", "keydown"]) addEventListener(gesture, () => (audioContext ??= new AudioContext()));

export function setTitleNotice(text) {
  document.title = text ? `● ${text}` : originalTitle;
}

// The API is missing over plain HTTP.
export function requestNotifications() {
  if (window.Notification?.permission === "default") Notification.requestPermission();
}

export function showNotification(text) {
  if (document.hasFocus() || window.Notification?.permission !== "granted") return;
  try {
    new Notification(text, { tag: "duologue" }).onclick = () => window.focus();
  } catch {
    // Chrome on Android shows notifications only from a service worker.
  }
}

export function playChime() {
  if (!audioContext) return;
  audioContext.resume();
  [660, 880].forEach((frequency, index) => {
    const startTime = audioContext.currentTime + index * 0.16;
    const oscillator = new OscillatorNode(audioContext, { frequency });
    const gainNode = new GainNode(audioContext);
    gainNode.gain.setValueAtTime(0.2, startTime);
    gainNode.gain.exponentialRampToValueAtTime(0.001, startTime + 0.5);
    oscillator.connect(gainNode).connect(audioContext.destination);
    oscillator.start(startTime);
    oscillator.stop(startTime + 0.5);
  });
}
