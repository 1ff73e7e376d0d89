// A student's answer could hold any id, but no form.
const form = document.querySelector("form");
const points = form.querySelector("#points");
const items = [...form.querySelectorAll("[name=item]")];
const maximum = Number(form.dataset.maximum);
const named = (name) => form.querySelector(`[name="${name}"]`);
const number = (name) => Number(named(name).value.replace(",", ".").replace("−", "-")) || 0;
const worth = (item) => (named(`remove-${item.value}`).checked ? 0 : number(`points-${item.value}`));

// Save also saves what is typed into the rubric, so the sum follows that too.
function addUp() {
  const added = named("new-text").value.trim() ? [number("new-points")] : [];
  const applied = [...items.filter((item) => item.checked).map(worth), ...added];
  const chosen = named("from")?.value;
  const isFirst = added[0] && !items.some(worth) && chosen === named("shown-from")?.value;
  const start = (isFirst ? added[0] < 0 : chosen === "full") ? maximum : 0;
  const total = applied.reduce((sum, each) => sum + each, start);
  points.placeholder = applied.length ? +Math.min(Math.max(total, 0), maximum).toFixed(6) : "–";
}

// An item that takes points away cannot go with full marks, nor one that gives some with zero.
function give(mark, disagrees) {
  for (const item of items) if (disagrees(worth(item))) item.checked = false;
  points.value = mark;
  addUp();
}

// By the key's place, so that they work in any keyboard layout.
const keys = {
  KeyF: () => give(maximum, (each) => each < 0),
  Digit0: () => give(0, (each) => each > 0),
  KeyP: () => { points.focus(); points.select(); },
  KeyN: () => form.querySelector("#new-text").focus(),
  KeyC: () => form.querySelector("#remark").focus(),
  ArrowLeft: () => form.querySelector("#previous")?.click(),
  ArrowRight: () => form.querySelector("#skip").click(),
  ...Object.fromEntries(items.slice(0, 9).map((item, at) => [`Digit${at + 1}`, () => item.click()])),
};

addEventListener("keydown", (event) => {
  const field = event.target;
  const modified = event.ctrlKey || event.metaKey;
  const typing = field.matches("input:not([type=checkbox]), textarea, select");
  if (event.key === "Escape") return field.blur();
  if (event.key === "Enter" && (modified || !field.matches("textarea, a, button, summary"))) {
    event.preventDefault();
    const action = field.closest("[data-action]")?.dataset.action ?? "save";
    // A key that is held down must not mark answers that no one has read.
    if (!event.repeat) form.querySelector(`button[value=${action}]`).click();
    return;
  }
  const act = keys[event.code.replace("Numpad", "Digit")];
  if (act && !typing && !modified && !event.altKey) {
    event.preventDefault();
    act();
  }
});

// After a click on a link or a fold, Enter is still to save.
addEventListener("click", (event) => event.detail && event.target.closest("a, summary")?.blur());

for (const item of items) item.addEventListener("change", () => { points.value = ""; });
form.addEventListener("input", addUp);
addUp();

// Whatever the grader has folded away stays so for the next answer.
for (const fold of document.querySelectorAll(".paper > details")) {
  fold.open = !sessionStorage.getItem(fold.id);
  fold.addEventListener("toggle", () => sessionStorage.setItem(fold.id, fold.open ? "" : "folded"));
}

setInterval(() => fetch(form.dataset.hold, { method: "POST" }), 30_000);
addEventListener("pagehide", () => fetch(form.dataset.leave, { method: "POST", keepalive: true }));
