// Citations on a stored dialogue's page.

import { CitationSelector } from "./citations.js";

const form = document.getElementById("citing");
const groundings = JSON.parse(document.getElementById("groundings").textContent);
const list = document.querySelector(".talk");
const getIndex = (item) => [...list.children].indexOf(item);
let lastRequest = Promise.resolve();

async function saveCitations(item, citations) {
  const body = new FormData(form);
  body.set("utterance", getIndex(item));
  body.set("citations", JSON.stringify(citations));
  const response = await fetch(form.action, { method: "POST", body, redirect: "error" }).catch(() => null);
  const result = await response?.json().catch(() => null);
  item.querySelector(".errorlist")?.remove();
  if (result?.html === undefined) {
    const textContent = result?.error ?? form.dataset.failure;
    item.append(Object.assign(document.createElement("p"), { className: "errorlist note", role: "alert", textContent }));
    if (selector.selected === item) selector.show(groundings[getIndex(item)]);
    return;
  }
  Object.assign(groundings[getIndex(item)], { citations, source: "" });
  item.querySelector(".citations").outerHTML = result.html;
}

const selector = new CitationSelector(list, {
  onSelect: (item) => selector.show(groundings[getIndex(item)]),
  // One request at a time, so that the last tap is the last one stored.
  onCorrect: (item, citations) => (lastRequest = lastRequest.then(() => saveCitations(item, citations))),
});
