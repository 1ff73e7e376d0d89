// All that our page asks of JupyterLab. Files come and go as bytes.

import { decode, encode, forEditor, isNotebook } from "./notebooks.js";

const SAVE_PAUSE = 200; // ms from a key to the file that Python reads
export const patience = {
  interrupt: 3000, // ms, after which a kernel that does not stop is restarted
  drafts: 3000, // ms for which a hand-in waits for the drafts
};

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const escaped = (path) => path.replaceAll("%", "%25"); // JupyterLite decodes every path

export class Lab {
  onChange = () => {};
  onSwitch = () => {};
  onRestart = () => {};
  #window;
  #app;
  #contents;
  #watched = new WeakSet();

  static async start(frame) {
    while (!frame.contentWindow?.jupyterapp) {
      if (frame.contentWindow?.hasLostScript) throw new Error("A script did not load.");
      await pause(20);
    }
    await frame.contentWindow.jupyterapp.restored;
    return new Lab(frame.contentWindow);
  }

  constructor(window) {
    this.#window = window;
    this.#app = window.jupyterapp;
    this.#contents = this.#app.serviceManager.contents;
    this.#app.shell.mode = "single-document";
    this.#app.shell.collapseLeft();
    this.#app.shell.toggleTopInSimpleModeVisibility(); // our bar names the open file
    this.#app.shell.toggleSideTabBarVisibility("right");
    // MathJax is large and slow, and JupyterLab would call it for every text.
    const { latexTypesetter } = this.#app.docRegistry.getWidgetFactory("Notebook").rendermime;
    const typeset = latexTypesetter.typeset.bind(latexTypesetter);
    latexTypesetter.typeset = async (node) => /[$\\]/.test(node.textContent) && typeset(node);
    let timer;
    this.#contents.fileChanged.connect(() => {
      this.onChange();
      clearTimeout(timer);
      timer = setTimeout(() => this.#showChangedFiles(), SAVE_PAUSE);
    });
    this.#app.shell.currentChanged.connect(() => {
      this.#contexts().forEach((context) => this.#watch(context));
      this.onSwitch();
    });
    // JupyterLab opens a text cell without the cursor, and typed letters would then be shortcuts.
    window.document.addEventListener("dblclick", ({ target }) => {
      if (!target.closest?.(".jp-MarkdownCell .jp-RenderedMarkdown")) return;
      setTimeout(() => this.#app.commands.execute("notebook:enter-edit-mode"));
    }, true);
    this.#app.commands.commandExecuted.connect((_, { id }) => {
      if (id === "notebook:interrupt-kernel" || id === "kernelmenu:interrupt") this.stop();
    });
  }

  #contexts() {
    return [...this.#app.shell.widgets("main")].map((widget) => widget.context).filter(Boolean);
  }

  #context(path) {
    return this.#contexts().find((context) => context.path === path && context.isReady);
  }

  #watch(context) {
    if (this.#watched.has(context)) return;
    this.#watched.add(context);
    let timer;
    context.model.contentChanged.connect(() => {
      this.onChange();
      clearTimeout(timer);
      timer = setTimeout(() => context.model?.dirty && context.save(), SAVE_PAUSE);
    });
  }

  /** An upload or the student's code may replace a file that is open. */
  async #showChangedFiles() {
    for (const context of this.#contexts().filter((each) => each.isReady)) {
      const file = await this.#contents.get(escaped(context.path)).catch(() => null);
      const isNewer = file?.last_modified > context.contentsModel.last_modified;
      if (isNewer && !context.model.dirty) await this.#revert(context);
    }
  }

  get current() {
    return this.#app.shell.currentWidget?.context?.path;
  }

  async open(path) {
    const widget = await this.#app.commands.execute("docmanager:open", { path });
    await widget.context.ready;
  }

  /** Every file, with the time of its last change. */
  async list(folder = "") {
    const found = new Map();
    for (const item of (await this.#contents.get(escaped(folder), { content: true })).content) {
      if (item.type !== "directory") found.set(item.path, item.last_modified);
      else (await this.list(item.path)).forEach((time, path) => found.set(path, time));
    }
    return found;
  }

  /** What the open editors hold at this very moment. */
  edited() {
    const changed = this.#contexts().filter((c) => c.isReady && c.contentsModel.format !== "base64");
    return new Map(changed.map(({ path, model }) => [path, encode(model.toString())]));
  }

  async read(path) {
    const edited = this.edited().get(path);
    if (edited) return edited;
    const { format, content } = await this.#contents.get(escaped(path), { content: true });
    if (format === "base64") return Uint8Array.from(atob(content), (c) => c.charCodeAt(0));
    return encode(format === "json" ? JSON.stringify(content) : content);
  }

  async write(path, bytes) {
    const parts = path.split("/");
    for (let depth = 1; depth < parts.length; depth++) {
      const folder = escaped(parts.slice(0, depth).join("/"));
      await this.#contents.save(folder, { type: "directory", format: "json" });
    }
    await this.#contents.save(escaped(path), this.#model(path, bytes));
    const context = this.#context(path);
    if (context) await this.#revert(context);
  }

  /** JupyterLab would go to a notebook's first cell, and open it for editing. */
  async #revert(context) {
    const editor = [...this.#app.shell.widgets("main")].find((w) => w.context === context).content;
    if (!editor.activeCell) return context.revert();
    const { activeCellIndex, mode } = editor;
    editor.mode = "command";
    await context.revert();
    editor.activeCellIndex = activeCellIndex;
    editor.scrollToItem(editor.activeCellIndex).catch(console.warn);
    if (editor.activeCell?.model.type === "code") editor.mode = mode;
  }

  #model(path, bytes) {
    try {
      if (!isNotebook(path)) return { type: "file", format: "text", content: decode(bytes) };
      // JupyterLab recognises only objects that were made in its own window.
      const content = this.#window.JSON.parse(forEditor(bytes));
      return { type: "notebook", format: "json", content };
    } catch {
      const characters = Array.from(bytes, (byte) => String.fromCharCode(byte));
      return { type: "file", format: "base64", content: btoa(characters.join("")) };
    }
  }

  #kernels() {
    return this.#contexts().map((c) => c.sessionContext.session?.kernel).filter(Boolean);
  }

  /** "starting", "running", "asking" (for input) or "idle", for the notebook on the screen. */
  get python() {
    const session = this.#app.shell.currentWidget?.context?.sessionContext;
    if (!isNotebook(this.current ?? "") || session.hasNoKernel) return "idle";
    const kernel = session.session?.kernel;
    if (!kernel?.nbjudgeStarted) {
      kernel?.info.then(() => (kernel.nbjudgeStarted = true));
      return "starting";
    }
    if (kernel.hasPendingInput) return "asking";
    return kernel.status === "busy" ? "running" : "idle";
  }

  /** Code can catch an interrupt, or never look for one. Then only a new kernel helps. */
  async stop() {
    const running = this.#kernels().filter((k) => k.nbjudgeStarted && k.status === "busy");
    this.#window.interruptPython();
    await Promise.all(running.map(async (kernel) => {
      kernel.interrupt(); // it cancels the cells that wait
      for (let waited = 0; waited < patience.interrupt; waited += 50) {
        if (kernel.status !== "busy") return;
        await pause(50);
      }
      this.onRestart();
      await kernel.restart();
    }));
  }
}
