/** The only key of a value that is kept as text: as it was typed, or as Python writes what JSON can't hold. */
const AS_TEXT = ['$typed', '$literal'];
const LOOKS_LIKE_NO_TEXT = /^\s*([-+.]?\d|[[({"']|(true|false|null|None)\s*$)|^\s|\s$|^$/i;

/** A value as someone would type it. `isLiteral`: for a notebook, where text that looks like a value needs quotes. */
export function written(value: unknown, isLiteral = false): string {
  if (typeof value === 'boolean' || value === null) {
    return value === null ? 'None' : value ? 'True' : 'False';
  }
  if (typeof value === 'string') {
    const needsQuotes = value.includes('\n') || (isLiteral && LOOKS_LIKE_NO_TEXT.test(value));
    return needsQuotes ? JSON.stringify(value) : value;
  }
  const text = Object.entries(value ?? {}).find(([key]) => AS_TEXT.includes(key));
  return text ? String(text[1]) : JSON.stringify(value);
}
