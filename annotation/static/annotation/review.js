// The review and rework screens.

import "../ui/keys.js";

document.addEventListener("click", ({ target }) => {
  const [commentInput] = document.getElementsByName(target.dataset.comments);
  if (!commentInput) return;
  commentInput.hidden = commentInput.disabled = false;
  commentInput.focus();
});

document.addEventListener("selectionchange", () => {
  const selection = getSelection();
  const maskInput = document.querySelector("#masking input[name=text]");
  const isInDialogue = selection.anchorNode?.parentElement.closest(".bubble, .scenario");
  if (maskInput && isInDialogue && !selection.isCollapsed) maskInput.value = selection.toString();
});

let hasEdits = false;
document.querySelector("[data-guards-edits]")?.addEventListener("input", () => (hasEdits = true));
addEventListener("beforeunload", (event) => hasEdits && event.preventDefault());

document.addEventListener("submit", async (event) => {
  hasEdits &&= event.defaultPrevented;
  // Submit without a page load, so that clearing a span keeps the reviewer's unsaved comments.
  const selector = event.target.dataset.keepsPage;
  if (!selector || event.defaultPrevented) return;
  event.preventDefault();
  const response = await fetch(event.target.action, { method: "POST", body: new FormData(event.target) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!page.querySelector(selector)) return location.reload();
  const errorNotices = page.querySelectorAll(".notice.error[role=status]");
  document.querySelector(selector).replaceWith(...errorNotices, page.querySelector(selector));
  document.querySelector(selector).scrollIntoView({ block: "nearest" });
});
