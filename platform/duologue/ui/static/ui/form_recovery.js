// Restores edited forms after sign-in or a CSRF failure has interrupted them. The values stay in this tab.

const STORAGE_KEY = "duologue:forms";
const userId = document.body.dataset.user;
const editedForms = new Set(document.querySelectorAll("form[data-unsaved]"));

const getFormKey = (form) => `${form.getAttribute("action")} ${getFields(form)[0]?.name}`;
const isChoice = (field) => field.type === "checkbox" || field.type === "radio";
const isText = (field) => field.type === "text" || field.type === "textarea";

// Hidden fields are included, so that a restored form keeps the version that it was edited from.
function getFields(form) {
  const excludedTypes = ["password", "file", "submit", "button"];
  return [...form.elements].filter(({ name, type }) => name && name !== "csrfmiddlewaretoken" && !excludedTypes.includes(type));
}

function saveForms() {
  const forms = [...editedForms].map((form) => ({
    key: getFormKey(form),
    fields: getFields(form).map(({ name, type, value, checked }) => ({ name, type, value, checked })),
  }));
  if (forms.length) sessionStorage.setItem(STORAGE_KEY, JSON.stringify({ userId, path: location.pathname, forms }));
}

function restoreForms(savedForms) {
  const template = document.getElementById("recovery-notice");
  const notice = template.content.firstElementChild;
  for (const { key, fields } of savedForms) {
    const form = [...document.forms].find((candidate) => getFormKey(candidate) === key);
    const currentFields = form ? getFields(form) : [];
    for (const saved of fields) {
      const field = currentFields.find(({ name, value }) => name === saved.name && (!isChoice(saved) || value === saved.value));
      if (field) Object.assign(field, isChoice(saved) ? { checked: saved.checked } : { value: saved.value });
      if (isText(saved) && saved.value) field ? (field.hidden = false) : notice.append(`\n${saved.value}`);
    }
    if (form) editedForms.add(form);
    // A form that saves on change has no button to press.
    if (form?.matches("[hx-post]")) addEventListener("load", () => form.dispatchEvent(new Event("change")));
  }
  template.replaceWith(notice);
}

const saved = JSON.parse(sessionStorage.getItem(STORAGE_KEY));
if (saved && document.querySelector("[data-interrupts-forms]")) {
  sessionStorage.setItem(STORAGE_KEY, JSON.stringify({ ...saved, isInterrupted: true }));
} else if (saved && (!saved.isInterrupted || saved.path === location.pathname)) {
  sessionStorage.removeItem(STORAGE_KEY);
  if (saved.isInterrupted && saved.userId === userId) restoreForms(saved.forms);
}

for (const type of ["input", "submit"]) {
  document.addEventListener(type, ({ target }) => {
    const form = target.form ?? target;
    const hasInput = form.method === "post" && getFields(form).some((field) => field.type !== "hidden");
    if (userId && hasInput) editedForms.add(form);
  });
}
addEventListener("pagehide", saveForms);
