// Sets an element's text with spans highlighted. Offsets count code points, as the server's do.
export function renderHighlightedText(element, text, spans = [], offset = 0) {
  const characters = [...text];
  const nodes = [];
  let position = 0;
  for (const span of spans) {
    const [start, end] = span.map((boundary) => Math.max(boundary - offset, position));
    const markedText = characters.slice(start, end).join("");
    if (!markedText) continue;
    const mark = Object.assign(document.createElement("mark"), { className: "copied", textContent: markedText });
    nodes.push(characters.slice(position, start).join(""), mark);
    position = end;
  }
  element.replaceChildren(...nodes, characters.slice(position).join(""));
}

// Returns the parts of `spans` that an edit from `oldText` to `newText` left unchanged, at their new offsets.
export function moveSpans(spans, oldText, newText) {
  const [before, after] = [[...oldText], [...newText]];
  const maxLength = Math.min(before.length, after.length);
  let prefixLength = 0;
  let suffixLength = 0;
  while (prefixLength < maxLength && before[prefixLength] === after[prefixLength]) prefixLength++;
  while (prefixLength + suffixLength < maxLength && before.at(-1 - suffixLength) === after.at(-1 - suffixLength)) suffixLength++;
  const editEnd = before.length - suffixLength;
  const shift = after.length - before.length;
  return spans
    .flatMap(([start, end]) => [[start, Math.min(end, prefixLength)], [Math.max(start, editEnd) + shift, end + shift]])
    .filter(([start, end]) => start < end);
}
