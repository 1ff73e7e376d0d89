// Pure functions on the bytes of files, most of them about notebooks.

export const isNotebook = (path) => path.endsWith(".ipynb");
export const encode = (text) => new TextEncoder().encode(text);
export const decode = (bytes) => new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes);

const textOf = (cell) => [cell.source].flat().join("");
const keyOf = (cell) => cell.metadata?.nbgrader?.grade_id ?? cell.id;
const written = (notebook) => encode(JSON.stringify(notebook, null, 1));

/** Null if the bytes are not a notebook. */
function parse(path, bytes) {
  try {
    const notebook = isNotebook(path) && JSON.parse(decode(bytes));
    notebook.metadata ??= {};
    notebook.cells.forEach((cell) => (cell.metadata ??= {}));
    return notebook;
  } catch {
    return null;
  }
}

/** No output that came from elsewhere is trusted, so opening a notebook runs nothing. */
export function forEditor(bytes) {
  const notebook = parse(".ipynb", bytes);
  notebook.cells.forEach((cell) => delete cell.metadata.trusted);
  notebook.metadata.kernelspec = { name: "python", display_name: "Python", language: "python" };
  return JSON.stringify(notebook);
}

/** The file as another editor expects it. */
export function forOthers(path, bytes) {
  const notebook = parse(path, bytes);
  if (!notebook) return bytes;
  notebook.cells.forEach((cell) => delete cell.metadata.trusted);
  notebook.metadata.kernelspec = { name: "python3", display_name: "Python 3", language: "python" };
  return written(notebook);
}

/** A draft keeps no outputs. They would describe a kernel that no longer exists. */
export function forDraft(path, bytes) {
  const notebook = parse(path, forOthers(path, bytes));
  if (!notebook) return bytes;
  for (const cell of notebook.cells) {
    if (cell.cell_type === "code") Object.assign(cell, { outputs: [], execution_count: null });
  }
  return written(notebook);
}

const equal = (one, other) => one.length === other.length && one.every((b, i) => b === other[i]);
/** An editor holds a text with "\n" for each "\r\n". */
const plainLines = (bytes) => bytes.filter((byte, i) => byte !== 13 || bytes[i + 1] !== 10);

/** Whether a person wrote the same in both. Null stands for a file that does not exist. */
export function same(path, one, other) {
  if (!one || !other) return !one && !other;
  const [first, second] = [one, other].map((bytes) => parse(path, bytes));
  if (!first || !second) return equal(one, other) || equal(plainLines(one), plainLines(other));
  const words = ({ cells }) => JSON.stringify(cells.map((cell) => [cell.cell_type, textOf(cell)]));
  return words(first) === words(second);
}

function hash(text) {
  let value = 0;
  for (let i = 0; i < text.length; i++) value = (Math.imul(value, 31) + text.charCodeAt(i)) | 0;
  return value;
}

/**
 * Brings the teacher's corrections into a draft. A cell is replaced only if it is locked, or if
 * the student never changed it. To tell that later, the notebook notes the released cells' hashes.
 * An unchanged cell that the release no longer has is removed. Its key may only have changed.
 */
export function withRelease(path, draftBytes, releaseBytes) {
  const [draft, release] = [draftBytes, releaseBytes].map((bytes) => parse(path, bytes));
  if (!draft || !release) return draftBytes;
  const before = draft.metadata.released_hashes;
  const isUntouched = (cell) => before?.[keyOf(cell)] === hash(textOf(cell));
  const keys = new Set(release.cells.map(keyOf));
  draft.cells = draft.cells.filter((cell) => keys.has(keyOf(cell)) || !isUntouched(cell));
  const hashes = {};
  let place = 0;
  for (const cell of release.cells.filter(keyOf)) {
    const key = keyOf(cell);
    hashes[key] = hash(textOf(cell));
    const found = draft.cells.findIndex((own) => keyOf(own) === key);
    if (found >= 0) {
      if (isUntouched(draft.cells[found]) || cell.metadata.editable === false) draft.cells[found] = cell;
      place = found + 1;
    } else if (before && !(key in before)) {
      draft.cells.splice(place++, 0, cell);
    }
  }
  Object.assign(draft.metadata, release.metadata, { released_hashes: hashes });
  return written(draft);
}
