// The box for files. Each choice adds to the earlier ones, and a file of the same name is replaced.
for (const form of document.querySelectorAll("form.drop")) {
  const [input, list, trouble] = ["input", ".picked", ".trouble"].map((s) => form.querySelector(s));
  const files = new Map();
  const MB = 2 ** 20;
  const unit = { style: "unit", unit: "megabyte", maximumFractionDigits: 1 };
  const megabytes = new Intl.NumberFormat(form.closest("[lang]").lang, unit);
  input.required = false; // it is emptied after each choice

  function show(problem = "") {
    const size = [...files.values()].reduce((sum, file) => sum + file.size, 0);
    const isTooLarge = size > form.dataset.limit * MB;
    list.replaceChildren(...[...files].map(([name, file]) => {
      const [row, remove] = ["li", "button"].map((tag) => document.createElement(tag));
      Object.assign(remove, { type: "button", textContent: form.dataset.remove });
      remove.onclick = () => {
        files.delete(name);
        show();
      };
      const isLarge = isTooLarge && file.size >= MB / 10;
      row.append(isLarge ? `${name} (${megabytes.format(file.size / MB)})` : name, remove);
      return row;
    }));
    trouble.textContent = isTooLarge ? form.dataset.tooLarge : problem;
  }

  // The input covers the whole box, so the browser itself takes the dropped files.
  input.addEventListener("change", () => {
    for (const file of input.files) files.set(file.name, file);
    input.value = "";
    show();
  });
  for (const event of ["dragenter", "dragleave", "drop"]) {
    input.addEventListener(event, () => form.classList.toggle("over", event === "dragenter"));
  }

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    show(files.size ? "" : form.dataset.none);
    if (trouble.textContent) return;
    const contents = new Map();
    for (const [name, file] of files) {
      try {
        contents.set(name, new Blob([await file.arrayBuffer()]));
      } catch {
        files.delete(name); // a browser will not read a file that was saved again since its choice
        return show(form.dataset.changed.replace("{file}", () => name));
      }
    }
    const attempt = await handIn(form.dataset.address, contents, form.querySelector("dialog"));
    if (attempt) location.assign(attempt);
  });
}
