// Keyboard shortcuts: a key activates the control whose data-key equals its code.

const isTextField = (element) => element.matches("textarea, select, input:not([type=checkbox])");

// Button shortcuts start after a delay: a double key press would otherwise submit the next page unread.
setTimeout(() => (document.body.dataset.settled = "yes"), 800);

// Match the physical key (event.code), so that the shortcuts work while a Chinese input method is on.
document.addEventListener("keydown", (event) => {
  if (event.isComposing || event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  if (isTextField(event.target)) {
    // Enter in a comment must not submit the form.
    const shouldBlur = event.key === "Escape" || (event.key === "Enter" && event.target.matches("input"));
    if (shouldBlur) event.preventDefault();
    if (shouldBlur && event.keyCode !== 229) event.target.blur();
    return;
  }
  const control = document.querySelector(`[data-key="${event.code.replace("Numpad", "Digit")}"]`);
  if (event.key === "Enter" && event.target.matches("input")) event.preventDefault();
  if (!control) return;
  event.preventDefault();
  if (isTextField(control)) control.focus();
  else if (!control.matches("button") || document.body.dataset.settled) control.click();
});
