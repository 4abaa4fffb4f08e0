// Behaviours that any page can enable with a data attribute.

function copyToClipboard(text) {
  // The clipboard API is missing over plain HTTP on a LAN; a copy event works everywhere.
  document.addEventListener("copy", (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  }, { once: true });
  return document.execCommand("copy");
}

// A button often changes into its own undo. The second click of a double click must not press the replacement.
const DOUBLE_CLICK_MS = 600;
const DOUBLE_CLICK_PIXELS = 12;
let lastClick = null;
addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (!button || !event.detail) return; // `detail` is 0 for the keyboard
  const isSecondClick = lastClick
    ? event.timeStamp - lastClick.timeStamp < DOUBLE_CLICK_MS && Math.hypot(event.x - lastClick.x, event.y - lastClick.y) < DOUBLE_CLICK_PIXELS
    : event.detail > 1; // the first click loaded this page
  if (isSecondClick && button.textContent !== lastClick?.label) {
    event.preventDefault();
    event.stopPropagation();
  } else {
    lastClick = { timeStamp: event.timeStamp, x: event.x, y: event.y, label: button.textContent };
  }
}, { capture: true });

document.addEventListener("click", ({ target }) => {
  const copyButton = target.closest("[data-copy]");
  if (copyButton && copyToClipboard(copyButton.dataset.copy)) {
    const label = copyButton.textContent;
    copyButton.textContent = "✓";
    copyButton.disabled = true;
    setTimeout(() => Object.assign(copyButton, { textContent: label, disabled: false }), 1200);
  }
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(target);
});

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-ticks]")) {
    for (const checkbox of document.getElementsByName(target.dataset.ticks)) checkbox.checked = target.checked;
  }
  if (target.closest("[data-submit-on-change]")) target.form.requestSubmit();
  if (target.type === "file" && target.form.dataset.maxBytes) {
    const totalBytes = [...target.files].reduce((sum, file) => sum + file.size, 0);
    const { maxBytes, maxFiles, tooLarge } = target.form.dataset;
    target.setCustomValidity(totalBytes > maxBytes || target.files.length > maxFiles ? tooLarge : "");
    target.reportValidity();
  }
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post" || event.defaultPrevented) return;
  // A double click must not start two jobs, or submit a single-use link twice.
  const question = event.submitter?.dataset.confirm ?? form.dataset.confirm;
  if (form.ariaBusy || (question && !confirm(question))) {
    event.preventDefault();
    return;
  }
  form.ariaBusy = "true";
  form.querySelector("progress")?.removeAttribute("hidden");
  setTimeout(() => (form.ariaBusy = null), 3000);
});

document.addEventListener("keydown", ({ key }) => {
  const menu = key === "Escape" && document.querySelector(".menu[open]");
  if (!menu) return;
  menu.open = false;
  menu.querySelector("summary").focus();
});

// Arrow keys scroll only the focused element, so a container is a tab stop while its content overflows.
function updateScrollTabStops() {
  for (const element of document.querySelectorAll(".scrolls, .log, .beside")) {
    if (element.scrollWidth > element.clientWidth || element.scrollHeight > element.clientHeight) element.tabIndex = 0;
    else element.removeAttribute("tabindex");
  }
}
new ResizeObserver(updateScrollTabStops).observe(document.body);
document.addEventListener("htmx:afterSettle", updateScrollTabStops);

document.querySelector(".top nav [aria-current]")?.scrollIntoView({ inline: "center", block: "nearest" });

// A participant who has just got their code returns to their platform by themselves.
const RETURN_DELAY_MS = 5000;
for (const link of document.querySelectorAll("a[data-follow]")) setTimeout(() => link.click(), RETURN_DELAY_MS);
