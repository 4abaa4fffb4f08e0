// Fits the room into the visible viewport, and keeps the latest utterance in view.

const BOTTOM_MARGIN_PIXELS = 40;
const MIN_KEYBOARD_PIXELS = 100;
const MIN_SCREEN_PIXELS = 260; // for a phone that is rotated with its keyboard open

const scroller = document.getElementById("scroller");
const maxHeightByWidth = new Map();
let isAtBottom = true;
let lastScrollerHeight = scroller.clientHeight;

export function scrollToBottom() {
  isAtBottom = true;
  if (document.getElementById("agreeing").hidden) scroller.scrollTop = scroller.scrollHeight;
}

export function preserveScroll(updateDom) {
  updateDom();
  if (isAtBottom) scrollToBottom();
}

// Only the reader's own scrolling leaves the bottom. A growing draft or a keyboard merely resizes the transcript.
scroller.addEventListener("scroll", () => {
  if (scroller.clientHeight !== lastScrollerHeight) return;
  isAtBottom = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < BOTTOM_MARGIN_PIXELS;
});
new ResizeObserver(() => {
  lastScrollerHeight = scroller.clientHeight;
  if (isAtBottom) scrollToBottom();
}).observe(scroller);

// iOS does not shrink the page for its keyboard; only visualViewport reports the visible area.
// A keyboard is open if the draft has the focus and the viewport has lost height at the same width.
function fitViewport() {
  const { width, height, offsetTop, scale } = visualViewport;
  if (scale > 1.01) return;
  const maxHeight = Math.max(maxHeightByWidth.get(width) ?? 0, height);
  maxHeightByWidth.set(width, maxHeight);
  const hasLostHeight = maxHeight - height > MIN_KEYBOARD_PIXELS || height < MIN_SCREEN_PIXELS;
  const hasKeyboard = hasLostHeight && document.activeElement.id === "draft" && matchMedia("(pointer: coarse)").matches;
  document.body.style.setProperty("--viewport-height", `${height}px`);
  document.body.style.setProperty("--viewport-top", `${offsetTop}px`);
  document.body.classList.toggle("keyboard", hasKeyboard && height < 500);
  document.body.classList.toggle("cramped", height < 300);
}
visualViewport.addEventListener("resize", fitViewport);
visualViewport.addEventListener("scroll", fitViewport);
document.addEventListener("focusin", ({ target }) => target.id === "draft" && fitViewport());
fitViewport();
