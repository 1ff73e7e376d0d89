// A zip archive without compression. A browser has no way of its own to make one.

import { encode } from "./notebooks.js";

const UTF8_NAMES = 0x800;
const YEAR_1980 = 0x21;

function crc32(bytes) {
  let crc = -1;
  for (const byte of bytes) {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0);
  }
  return ~crc;
}

const short = (value) => [value & 255, (value >>> 8) & 255];
const long = (value) => [...short(value), ...short(value >>> 16)];

export function zip(files) {
  const [body, directory] = [[], []];
  let offset = 0;
  for (const [path, bytes] of files) {
    const name = encode(path);
    const about = [
      ...[20, UTF8_NAMES, 0, 0, YEAR_1980].flatMap(short),
      ...[crc32(bytes), bytes.length, bytes.length].flatMap(long),
      ...[name.length, 0].flatMap(short),
    ];
    const header = Uint8Array.from([...long(0x04034b50), ...about, ...name]);
    body.push(header, bytes);
    directory.push(...long(0x02014b50), ...short(20), ...about, ...Array(10).fill(0));
    directory.push(...long(offset), ...name);
    offset += header.length + bytes.length;
  }
  const counts = [0, 0, files.size, files.size].flatMap(short);
  const end = [...long(0x06054b50), ...counts, ...long(directory.length), ...long(offset), 0, 0];
  return new Blob([...body, Uint8Array.from(directory), Uint8Array.from(end)]);
}
