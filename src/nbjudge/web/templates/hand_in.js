// Hands files in, for the student's page and for the desk. The server first says what the student
// should know. Resolves to the address of the attempt, or to null if they go back to their work.
async function handIn(address, files, dialog) {
  const [told, back, go] = [".told", ".back", ".go"].map((part) => dialog.querySelector(part));
  const words = dialog.dataset;

  async function post(url, signal) {
    const body = new FormData();
    files.forEach((content, name) => body.append("file", content, name));
    try {
      const headers = { Accept: "application/json" };
      const reply = await fetch(url, { method: "POST", body, headers, signal });
      // The server no longer knows who this is, nor which language they read.
      if (reply.status === 404) return { error: words.gone, isFinal: true };
      const isFinal = reply.status < 500 && ![408, 429].includes(reply.status);
      return { ...(await reply.json()), isFinal };
    } catch {
      return { error: words.lost };
    }
  }

  /** Resolves to "go" or "back". Without a label, going on is not offered. */
  function choice(label) {
    Object.assign(go, { textContent: label ?? "", hidden: !label, disabled: true });
    setTimeout(() => (go.disabled = false), 400); // a click for the last question must not answer this
    back.hidden = false;
    back.focus({ preventScroll: true });
    return new Promise((resolve) => {
      go.onclick = () => resolve("go");
      back.onclick = dialog.oncancel = () => resolve("back");
    });
  }

  async function check() {
    const waiting = new AbortController();
    told.textContent = words.checking;
    const reply = await Promise.race([post(`${address}/check`, waiting.signal), choice(words.skip)]);
    waiting.abort();
    return reply === "back" ? null : reply === "go" ? { agreed: "" } : reply;
  }

  function send(agreed) {
    told.textContent = words.sending;
    back.hidden = go.hidden = true;
    return post(`${address}?agreed=${agreed}`);
  }

  dialog.showModal();
  try {
    let step = check;
    for (let reply = await step(); reply; reply = await step()) {
      if (reply.address) return reply.address;
      if (reply.error) told.textContent = reply.error;
      else if (reply.html) told.innerHTML = reply.html;
      if (!reply.error) step = () => send(reply.agreed);
      const label = !reply.error ? words.anyway : reply.isFinal ? null : words.retry;
      if ((reply.error || reply.html) && (await choice(label)) === "back") break;
    }
    return null;
  } finally {
    dialog.close();
  }
}
