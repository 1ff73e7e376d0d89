// The desk of a static site. With no server, the drafts stay in this browser's database.

import { ask, element, start } from "./desk.js";
import { Conflict } from "./drafts.js";

const id = `nbjudge ${location.pathname.replace(/index\.html$/, "")}`;
const result = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

async function openStore() {
  const opening = indexedDB.open(id);
  opening.onupgradeneeded = () => opening.result.createObjectStore("files", { keyPath: "path" });
  const database = await result(opening);
  const files = (mode) => database.transaction("files", mode).objectStore("files");

  async function change(path, tag, how) {
    const table = files("readwrite");
    if (((await result(table.get(path)))?.tag ?? null) !== tag) throw new Conflict();
    how(table);
    await new Promise((resolve, reject) => {
      table.transaction.oncomplete = resolve;
      table.transaction.onabort = () => reject(table.transaction.error);
    });
  }

  return {
    id,
    list: async () => new Map((await result(files().getAll())).map((file) => [file.path, file.tag])),
    read: (path) => result(files().get(path)),
    remove: (path, tag) => change(path, tag, (table) => table.delete(path)),
    clear: () => result(files("readwrite").clear()),
    async write(path, bytes, replaced) {
      const tag = String(Math.random());
      await change(path, replaced, (table) => table.put({ path, bytes, tag }));
      return tag;
    },
  };
}

/** Whether the page is loading again, now through the service worker. It tries only once. */
async function isolates() {
  const hasTried = sessionStorage.getItem("nbjudge-isolating");
  sessionStorage.removeItem("nbjudge-isolating");
  if (crossOriginIsolated || hasTried || !navigator.serviceWorker) return false;
  await navigator.serviceWorker.register("isolate.js");
  await navigator.serviceWorker.ready;
  sessionStorage.setItem("nbjudge-isolating", "yes");
  location.reload();
  return true;
}

if (!(await isolates().catch(() => false))) {
  const store = await openStore();
  const { drafts } = await start(store);
  element("erase").onclick = async () => {
    if (!(await ask("erasing"))) return;
    await drafts.save();
    await store.clear();
    location.reload();
  };
}
