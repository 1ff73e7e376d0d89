// Keeps the files in the editor and their drafts in a store the same.
//
// A store has list(), read(path), write(path, bytes, tag) and remove(path, tag). A tag names one
// version of a file, and is null if the store has none. A change is refused with a Conflict unless
// it names the version that it replaces, so nobody overwrites what they have not seen.

import { decode, encode, forDraft, same, withRelease } from "./notebooks.js";

export class Conflict extends Error {}
/** The store will never take this version, for the reason in the message. */
export class Refused extends Error {}
/** The store takes nothing now, and waiting is unlikely to help. */
export class Gone extends Error {}

const PAUSE = 2000; // ms between a change and its saving
const RETRY = 5000;
const UNSENT = "nbjudge-unsent";

export class Drafts {
  #lab; #store; #release; #page;
  #files = new Map(); // for each path: the stored version's tag and bytes, and the last sent bytes
  #timer = null;
  #changes = 0;
  #queue = Promise.resolve();
  #state = "saved";

  /** `page` tells the student what happens, and asks which of two versions to keep. */
  constructor(lab, store, release, page) {
    [this.#lab, this.#store, this.#release, this.#page] = [lab, store, release, page];
  }

  /** `stored` maps each path in the store to its tag and bytes. */
  async load(stored) {
    const unsent = this.#takeUnsent();
    for (const path of new Set([...this.#release.keys(), ...stored.keys()])) {
      await this.#take(path, stored.get(path));
    }
    for (const [path, { tag, text }] of unsent) {
      const file = this.#file(path);
      if (file.tag !== tag) Object.assign(file, { tag, bytes: null }); // saving it will ask
      await this.#lab.write(path, this.#corrected(path, encode(text)));
    }
    this.#lab.onChange = () => this.#changed();
    if (unsent.length) this.#changed();
    else this.#show("saved");
  }

  #file(path) {
    if (!this.#files.has(path)) this.#files.set(path, { tag: null, bytes: null });
    return this.#files.get(path);
  }

  #corrected(path, bytes) {
    return this.#release.has(path) ? withRelease(path, bytes, this.#release.get(path)) : bytes;
  }

  /** Puts the stored version into the editor, or the released one if there is none. */
  async #take(path, stored) {
    const bytes = this.#corrected(path, stored ? forDraft(path, stored.bytes) : this.#release.get(path));
    this.#files.set(path, { tag: stored?.tag ?? null, bytes });
    await this.#lab.write(path, bytes);
  }

  #show(state) {
    this.#state = state;
    this.#page.showState(state);
  }

  #changed() {
    this.#changes++;
    if (this.#state === "saved") this.#show("saving");
    this.#timer ??= setTimeout(() => this.save(), PAUSE);
  }

  /** One thing at a time, so that each sees the tags that the last one left. */
  #inTurn(job) {
    const done = this.#queue.then(job);
    this.#queue = done.catch(() => {});
    return done;
  }

  /** Resolves to whether everything is saved. */
  save() {
    clearTimeout(this.#timer);
    this.#timer = null;
    return this.#inTurn(async () => {
      const changes = this.#changes;
      try {
        await this.#saveAll();
      } catch (error) {
        console.warn(error);
        this.#show(error instanceof Gone ? "refused" : "offline");
        this.#timer ??= setTimeout(() => this.save(), RETRY);
        return false;
      }
      const isWhole = ![...this.#files.values()].some((file) => file.refused);
      this.#show(!isWhole ? "refused" : changes === this.#changes ? "saved" : "saving");
      return isWhole;
    });
  }

  async #saveAll() {
    const present = await this.#lab.list();
    const edited = this.#lab.edited();
    for (const [path, time] of present) {
      const file = this.#file(path);
      const isHidden = `/${path}`.includes("/.");
      if (isHidden || (file.time === time && !edited.has(path))) continue;
      await this.#saveFile(path);
      this.#file(path).time = time;
    }
    for (const [path, file] of this.#files) {
      if (present.has(path)) continue;
      if (this.#release.has(path)) {
        await this.#lab.write(path, file.bytes ?? this.#release.get(path)); // the task needs it
        continue;
      }
      try {
        if (file.tag) await this.#store.remove(path, file.tag);
      } catch (error) {
        if (!(error instanceof Conflict)) throw error; // someone still works on it, so it stays
      }
      this.#files.delete(path);
    }
  }

  async #saveFile(path) {
    const file = this.#file(path);
    const bytes = forDraft(path, await this.#lab.read(path));
    if (file.refused && same(path, bytes, file.refused)) return;
    file.refused = null;
    if (same(path, bytes, file.bytes)) return;
    // A save whose reply was lost may have arrived. It is ours, and is no conflict.
    file.sent = [...(file.sent ?? []).slice(-20), bytes];
    try {
      const tag = await this.#store.write(path, bytes, file.tag);
      Object.assign(file, { tag, bytes, sent: [] });
    } catch (error) {
      if (error instanceof Conflict) return this.#resolve(path, file);
      if (!(error instanceof Refused)) throw error;
      file.refused = bytes;
      this.#page.tell(error.message);
    }
  }

  /** Whichever version the student chooses, the other is kept as a copy. */
  async #resolve(path, file) {
    const theirs = await this.#store.read(path);
    const isKnown = !theirs || [file.bytes, ...file.sent].some((b) => same(path, b, theirs.bytes));
    if (!isKnown) {
      const keepsMine = await this.#page.keepsMine(path);
      await this.#keepCopy(path, keepsMine ? theirs.bytes : await this.#lab.read(path));
      if (!keepsMine) return this.#take(path, theirs);
    }
    Object.assign(file, { tag: theirs?.tag ?? null, bytes: theirs?.bytes ?? null });
    return this.#saveFile(path);
  }

  async #keepCopy(path, bytes) {
    const taken = new Set([...(await this.#lab.list()).keys(), ...(await this.#store.list()).keys()]);
    const named = (number) => path.replace(/(\.[^./]*)?$/, `-copy${number}$1`);
    let number = 1;
    while (taken.has(named(number))) number++;
    await this.#lab.write(named(number), forDraft(path, bytes));
    await this.#saveFile(named(number));
    this.#page.tellCopied(named(number));
  }

  /** Takes what was saved elsewhere, for each file that has no unsaved change here. */
  refresh() {
    return this.#inTurn(async () => {
      for (const [path, tag] of await this.#store.list()) {
        const file = this.#files.get(path);
        const theirs = file?.tag !== tag && (await this.#store.read(path));
        if (!theirs || (file && !same(path, await this.#lab.read(path), file.bytes))) continue;
        if (file && same(path, theirs.bytes, file.bytes)) {
          file.tag = theirs.tag;
          continue;
        }
        await this.#take(path, theirs);
        if (file) this.#page.tellUpdated(path);
      }
    });
  }

  async startAgain(path) {
    await this.#inTurn(async () => {
      const released = this.#corrected(path, this.#release.get(path));
      const mine = await this.#lab.read(path);
      if (!same(path, mine, released)) await this.#keepCopy(path, mine);
      await this.#lab.write(path, released);
    });
    await this.save();
  }

  /** The open files whose changes have not reached the store. */
  unsent() {
    return [...this.#lab.edited()].filter(([path, b]) => !same(path, b, this.#files.get(path)?.bytes));
  }

  /** For a reload. The browser forgets this when the tab closes, and the next page removes it. */
  keepUnsent() {
    const files = this.unsent().map(([path, bytes]) => [
      path,
      { tag: this.#file(path).tag, text: decode(forDraft(path, bytes)) },
    ]);
    if (files.length) sessionStorage.setItem(UNSENT, JSON.stringify({ id: this.#store.id, files }));
  }

  #takeUnsent() {
    const kept = JSON.parse(sessionStorage.getItem(UNSENT));
    sessionStorage.removeItem(UNSENT);
    return kept?.id === this.#store.id ? kept.files : [];
  }
}
