// Mends a race in `coincident`, the channel between the page and the kernel's worker.
//
// The side that asks sends a shared buffer, and then waits until its first word is not zero. The
// other side writes the reply from that first word on. On a busy computer the writing can start
// before the waiting does. Then half a reply is read, and Python crashes or hangs.

const { notify, waitAsync } = Atomics;
const waits = new WeakMap();
const realBuffers = new WeakMap();

/** A call of the channel is an object whose only value is [id, buffer, ...]. */
const callIn = (message) => Object.values(message ?? {}).find((v) => v?.[1] instanceof Int32Array);

/** When the page asks, it starts to wait before it sends. */
export function sending(message) {
  const buffer = callIn(message)?.[1];
  if (buffer && waitAsync) waits.set(buffer, waitAsync(buffer, 0, 0));
}

/** When the worker asks, the reply is written aside. Its first word is copied last. */
export function receiving(message) {
  const call = callIn(message);
  if (!call) return;
  const aside = new Int32Array(call[1].length);
  realBuffers.set(aside, call[1]);
  call[1] = aside;
}

if (waitAsync) Atomics.waitAsync = (buffer, ...rest) => waits.get(buffer) ?? waitAsync(buffer, ...rest);

Atomics.notify = (buffer, ...rest) => {
  const real = realBuffers.get(buffer);
  if (!real) return notify(buffer, ...rest);
  real.set(buffer.subarray(1), 1);
  Atomics.store(real, 0, buffer[0]);
  return notify(real, ...rest);
};
