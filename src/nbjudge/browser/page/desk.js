// The bar above JupyterLab: files, saving, stopping and downloading.

import { Drafts } from "./drafts.js";
import { Lab } from "./lab.js";
import { forOthers, isNotebook, same } from "./notebooks.js";
import { zip } from "./zip.js";

const LONG_RUN = 3000; // ms, after which the Stop button is offered
const REFRESH = 30000; // ms between looks at what was saved elsewhere

export const element = (id) => document.getElementById(id);
export const settings = JSON.parse(element("settings").textContent);

/** A sentence from the page, which has them in the student's language. */
export function words(key, file = "") {
  return document.querySelector(`[data-words="${key}"]`).textContent.replaceAll("{file}", () => file);
}

export function tell(text) {
  element("notice-text").textContent = text;
  element("notice").hidden = false;
}

/** Resolves to the value of the button that was pressed, or to "" for Escape. */
export function ask(id, file = "") {
  const dialog = element(id);
  dialog.querySelectorAll("[data-file]").forEach((name) => (name.textContent = file));
  dialog.querySelectorAll("button[value]").forEach((b) => (b.onclick = () => dialog.close(b.value)));
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue)));
}

const page = {
  tell,
  tellUpdated: (path) => tell(words("updated", path)),
  tellCopied: (path) => tell(words("copied", path)),
  showState(state) {
    element("saving").dataset.state = state;
    element("saving").textContent = words(state);
  },
  async keepsMine(path) {
    let choice = "";
    while (!choice) choice = await ask("conflict", path);
    return choice === "mine";
  },
};

async function fetchBytes(url) {
  const reply = await fetch(url);
  if (!reply.ok) throw new Error(`${reply.status} for ${url}`);
  return new Uint8Array(await reply.arrayBuffer());
}

async function mapOf(keys, find) {
  return new Map(await Promise.all([...keys].map(async (key) => [key, await find(key)])));
}

/** Opens the assignment with the drafts of this store. */
export async function start(store) {
  element("notice-close").onclick = () => (element("notice").hidden = true);
  try {
    const [lab, release, stored] = await Promise.all([
      Lab.start(element("lab")),
      mapOf(Object.keys(settings.files), (path) => fetchBytes(settings.files[path])),
      store.list().then((tags) => mapOf(tags.keys(), (path) => store.read(path))),
    ]);
    const drafts = new Drafts(lab, store, release, page);
    await drafts.load(new Map([...stored].filter(([, file]) => file)));
    keepSaving(drafts);
    watchPython(lab);
    connectMenu(lab, drafts, release);
    await connectTabs(lab);
    document.body.dataset.ready = "";
    if (!crossOriginIsolated) tell(words("limited"));
    return { drafts, work: () => work(lab, release) };
  } catch (error) {
    element("loading").textContent = words("failed");
    throw error;
  }
}

async function connectTabs(lab) {
  const tabs = [...document.querySelectorAll("[data-tab]")];
  tabs.forEach((tab) => (tab.onclick = () => lab.open(tab.dataset.tab)));
  lab.onSwitch = () => {
    tabs.forEach((tab) => (tab.ariaCurrent = tab.dataset.tab === lab.current ? "page" : null));
    if (lab.current) history.replaceState(null, "", `#${encodeURIComponent(lab.current)}`);
  };
  const wanted = settings.tabs.find((path) => location.hash === `#${encodeURIComponent(path)}`);
  await lab.open(wanted ?? settings.tabs[0]);
}

function keepSaving(drafts) {
  const refresh = () => document.hidden || drafts.refresh().catch(console.warn);
  setInterval(refresh, REFRESH);
  addEventListener("online", () => drafts.save());
  document.addEventListener("visibilitychange", () => (document.hidden ? drafts.save() : refresh()));
  addEventListener("beforeunload", (event) => {
    if (!drafts.unsent().length) return;
    drafts.save();
    event.preventDefault();
  });
  addEventListener("pagehide", () => drafts.keepUnsent());
}

function watchPython(lab) {
  let since = Date.now();
  lab.onRestart = () => tell(words("restarted"));
  element("stop").onclick = () => lab.stop();
  setInterval(() => {
    const state = (document.body.dataset.python = lab.python);
    if (state !== "running") since = Date.now();
    element("stop").hidden = Date.now() - since < LONG_RUN;
  }, 100);
}

/** The notebooks with tasks and the modules, the files that the student made, and those of the
 * course's that they may change and have changed. */
async function work(lab, release) {
  const isOwn = (path) => !(path in settings.files || isNotebook(path) || /-copy\d+\b|(^|\/)\./.test(path));
  const paths = [...settings.work, ...[...(await lab.list()).keys()].filter(isOwn)];
  for (const path of settings.editable) {
    const bytes = await lab.read(path).catch(() => null); // they may have just deleted it
    if (bytes && !same(path, bytes, release.get(path))) paths.push(path);
  }
  return mapOf(paths, async (path) => forOthers(path, await lab.read(path)));
}

function connectMenu(lab, drafts, release) {
  element("menu").addEventListener("click", ({ target }) => {
    if (target.matches("button")) element("menu").open = false;
  });
  element("download").onclick = async () => {
    const files = await work(lab, release);
    const [[path, bytes]] = files;
    const link = document.createElement("a");
    link.download = files.size > 1 ? `${settings.name}.zip` : path;
    link.href = URL.createObjectURL(files.size > 1 ? zip(files) : new Blob([bytes]));
    link.click();
  };
  element("again").onclick = async () => {
    const path = release.has(lab.current) ? lab.current : settings.work[0];
    if (await ask("start-again", path)) await drafts.startAgain(path).catch(() => tell(words("offline")));
  };
}
