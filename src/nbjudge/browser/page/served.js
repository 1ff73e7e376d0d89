// The desk on a server: drafts are kept there, and the work is handed in there.
// `handIn` and `showTimes` come with the server's part of the bar.

import { element, settings, start, tell, words } from "./desk.js";
import { Conflict, Gone, Refused } from "./drafts.js";
import { patience, pause } from "./lab.js";
import { zip } from "./zip.js";

const PATIENCE = 60000; // ms for one request
const REFRESH = 60000; // ms between looks at the deadline and the attempts
const { address } = element("hand-in").dataset;

async function request(path, options = {}, tag = null) {
  const url = [address, "drafts", ...(path ? path.split("/").map(encodeURIComponent) : [])].join("/");
  const headers = { Accept: "application/json", "Draft-Tag": tag ?? "" };
  const reply = await fetch(url, { ...options, headers, signal: AbortSignal.timeout(PATIENCE) });
  const isAbsent = reply.status === 404 && path && !options.method;
  if (reply.ok || isAbsent) return reply;
  if (reply.status === 404) {
    tell(words("gone"));
    throw new Gone();
  }
  if (reply.status === 409) throw new Conflict();
  if ([400, 413].includes(reply.status)) throw new Refused((await reply.json()).error);
  throw new Error(`The server replied ${reply.status}.`);
}

const store = {
  id: address,
  list: async () => new Map(Object.entries(await (await request("")).json())),
  remove: (path, tag) => request(path, { method: "DELETE" }, tag),
  write: async (path, body, tag) =>
    (await request(path, { method: "PUT", body }, tag)).headers.get("Draft-Tag"),
  async read(path) {
    const reply = await request(path);
    if (!reply.ok) return null;
    return { tag: reply.headers.get("Draft-Tag"), bytes: new Uint8Array(await reply.arrayBuffer()) };
  },
};

async function refreshFacts() {
  const reply = await fetch(`${address}/facts`).catch(() => null);
  if (!reply?.ok) return;
  element("facts").innerHTML = await reply.text();
  showTimes();
  if (reply.headers.get("Release-Version") !== settings.version) tell(words("corrected"));
}

const panel = element("feedback");
element("room").append(panel);
const page = panel.querySelector("iframe");
page.onload = () => {
  if (panel.hidden) return;
  refreshFacts();
  page.contentDocument?.querySelectorAll("a[href^='http']").forEach((link) => {
    Object.assign(link, { target: "_blank", rel: "noopener noreferrer" });
  });
};

function showFeedback(url) {
  panel.hidden = false;
  page.contentWindow.location.replace(url);
}

const { drafts, work } = await start(store);
if (document.querySelector('[data-words="joined"]')) tell(words("joined"));
element("hide-feedback").onclick = () => (panel.hidden = true);
element("facts").onclick = ({ target }) => {
  const button = target.closest("#show-feedback");
  if (button) showFeedback(button.dataset.address);
};
setInterval(() => document.hidden || refreshFacts(), REFRESH);

element("hand-in").onclick = async ({ target }) => {
  target.disabled = true;
  refreshFacts();
  try {
    // A team-mate may have changed a file. A slow network must not hold the hand-in back for long.
    const updating = drafts.save().then(() => drafts.refresh()).catch(console.warn);
    await Promise.race([updating, pause(patience.drafts)]);
    while (element("conflict").open) await pause(100);
    await Promise.race([drafts.save(), pause(patience.drafts)]);
    const files = await work();
    const [[path, bytes]] = files;
    const upload = files.size > 1 ? [`${settings.name}.zip`, zip(files)] : [path, new Blob([bytes])];
    const attempt = await handIn(address, new Map([upload]), document.querySelector("dialog.hand-in"));
    if (attempt) showFeedback(attempt);
  } finally {
    target.disabled = false;
  }
};
