// Prepares JupyterLite inside the frame, and adds what it lacks: a way to interrupt Python.

import { receiving, sending } from "./channel.js";

const SIGINT = 2;
const signals = new Set(); // one byte of shared memory for each kernel

window.Worker = class extends Worker {
  #signal = null;

  constructor(url, options) {
    // A worker's name is the only thing that python.js can be told before it starts.
    super(url, { ...options, name: frameElement.dataset.python });
    this.addEventListener("message", ({ data }) => {
      receiving(data);
      if (data?.interruptBuffer) signals.add((this.#signal = data.interruptBuffer));
    });
  }

  postMessage(...message) {
    if (this.#signal) this.#signal[0] = 0; // a signal sent to an idle kernel must not stop new code
    sending(message[0]);
    super.postMessage(...message);
  }

  terminate() {
    signals.delete(this.#signal);
    super.terminate();
  }
};

window.interruptPython = () => signals.forEach((signal) => (signal[0] = SIGINT));

addEventListener("error", ({ target }) => (window.hasLostScript ||= target.tagName === "SCRIPT"), true);

// JupyterLab would write addresses into the history that lead nowhere.
history.pushState = history.replaceState = () => {};

// Only the browser knows where a static site is.
const settings = document.getElementById("jupyter-config-data");
const root = new URL("..", location).pathname;
settings.textContent = settings.textContent.replace(/(?<=Urls?": \[?")\.\//g, () => root);
