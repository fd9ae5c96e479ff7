/** The only key of a value that JSON can't hold, such as a tuple. It has the value as Python writes it. */
const TYPED = '$typed';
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
  return typeof value === 'object' && TYPED in value ? String(value[TYPED]) : JSON.stringify(value);
}
