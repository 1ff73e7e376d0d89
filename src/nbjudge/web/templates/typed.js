// Keeps what a grader has typed and not saved, so that it is there when they come back to the page.
{
  const form = document.querySelector("form[data-typed]");
  const key = `typed ${location.pathname.replace(/[^/]*$/, "")} ${form.dataset.typed}`;
  const isBox = (field) => field.type === "checkbox";
  const idOf = (field) => (isBox(field) ? `${field.name}=${field.value}` : field.name);
  const fields = new Map([...form.querySelectorAll("input, textarea, select")].map((f) => [idOf(f), f]));
  let isSent = false;

  function isTyped(field) {
    if (isBox(field)) return field.checked !== field.defaultChecked;
    const shown = fields.get(`shown-${field.name}`);
    return shown !== undefined && field.value !== shown.value;
  }

  for (const [id, value] of JSON.parse(sessionStorage.getItem(key) ?? "[]")) {
    const field = fields.get(id);
    if (field) field[isBox(field) ? "checked" : "value"] = value;
  }
  for (const field of fields.values()) {
    const isMarked = field.checked && field.name.startsWith("remove-");
    if (isTyped(field) || isMarked) field.closest("details")?.setAttribute("open", "");
  }

  // With it goes what the grader had seen, so that a colleague's change meanwhile is still noticed.
  addEventListener("pagehide", () => {
    const isKept = (field) => isTyped(field) || (isBox(field) && "unsaved" in form.dataset);
    const typed = [...fields.values()].filter(isKept);
    if (isSent || !typed.length) return sessionStorage.removeItem(key);
    const seen = [...typed.map((field) => `shown-${field.name}`), "seen"].map((id) => fields.get(id));
    const kept = [...typed, ...seen.filter(Boolean)];
    sessionStorage.setItem(key, JSON.stringify(kept.map((f) => [idOf(f), isBox(f) ? f.checked : f.value])));
  });
  form.addEventListener("submit", () => { isSent = true; });
  form.addEventListener("input", () => { isSent = false; });

  // The second click of a double click may fall on the next page, which no one has read yet.
  addEventListener("click", (event) => {
    if (event.detail > 1 && event.target.closest("button")) event.preventDefault();
  });
}
