export function code(text: string): string {
  return `\`${text}\``;
}

export function codes(texts: string[]): string {
  return texts.map(code).join(', ');
}

export function table(header: string[], rows: string[][]): string {
  return [header, header.map(() => '---'), ...rows]
    .map((cells) => `| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`)
    .join('\n');
}
