// Stands in for pyodide.mjs in the kernel's worker, to prepare Python before the kernel starts.

import { loadPyodide as load } from "./pyodide.mjs";

export async function loadPyodide(options) {
  const { packages, reloads, tooMuch } = JSON.parse(self.name);
  const startup = fetch(new URL("../page/startup.py", import.meta.url));
  const pyodide = await load({
    ...options,
    // Jedi takes seconds to load, and IPython completes names without it. The assignment's
    // libraries come now, because the kernel does not see what a module imports.
    packages: [...options.packages.filter((name) => name !== "jedi"), ...packages],
    env: {
      PYTHONSTARTUP: "/tmp/startup.py",
      NBJUDGE_RELOADS: reloads ? "1" : "",
      NBJUDGE_TOO_MUCH: tooMuch,
    },
  });
  pyodide.FS.writeFile("/tmp/startup.py", await (await startup).text());
  // Otherwise each import at the start asks the busy page for files. IPython adds the entry back.
  pyodide.runPython("import sys; sys.path.remove('')");
  if (crossOriginIsolated) {
    const interruptBuffer = new Uint8Array(new SharedArrayBuffer(1));
    // Python reads this byte and then clears it. A signal that came in between must not be cleared.
    let seen = 0;
    pyodide.setInterruptBuffer({
      get 0() { return (seen = Atomics.load(interruptBuffer, 0)); },
      set 0(value) { if (seen) Atomics.store(interruptBuffer, 0, value); },
    });
    postMessage({ interruptBuffer });
  }
  return pyodide;
}
