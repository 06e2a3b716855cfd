const BLOCK = 512;

/** Makes a tar archive of one file that root owns and everyone may read. The engine accepts files only as archives. */
export function packFile(name: string, text: string): Buffer {
  const content = Buffer.from(text);
  const archive = Buffer.alloc(BLOCK * (Math.ceil(content.length / BLOCK) + 3));
  const octal = (value: number, offset: number, digits: number): number =>
    archive.write(`${value.toString(8).padStart(digits, '0')}\0`, offset);
  archive.write(name, 0, 100);
  octal(0o644, 100, 7);
  octal(content.length, 124, 11);
  // The checksum is computed while its own field holds spaces. The `0` after that field marks a plain file.
  archive.write('        0', 148);
  const checksum = archive.subarray(0, BLOCK).reduce((sum, byte) => sum + byte, 0);
  octal(checksum, 148, 6);
  content.copy(archive, BLOCK);
  return archive;
}

/** The text of the first plain file in an archive. */
export function unpackFile(archive: Buffer): string {
  for (let start = BLOCK; start <= archive.length;) {
    const header = archive.toString('latin1', start - BLOCK, start);
    const size = Number.parseInt(header.slice(124, 136), 8);
    if (!(size >= 0 && start + size <= archive.length)) break;
    if (header[156] === '0') return archive.toString('utf8', start, start + size);
    start += BLOCK * (Math.ceil(size / BLOCK) + 1);
  }
  throw new Error('the engine sent an archive that holds no plain file');
}
