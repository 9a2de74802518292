// Records as lines, and the difference of two.

/** @typedef {{mark: ' ' | '-' | '+', field: string, text: string}} Line */

/** What the registry keeps about every record, beside what it says. */
export const BOOKKEEPING = ['etag', 'source', 'revision', 'createTime', 'updateTime', 'status'];

// Replies spell out every default. In these maps and fields, an empty value or a zero was written.
const MAPS = /(^|\.)(env|labels|settings|config|set|parameters)$/;
const ZERO_COUNTS = /(^|\.)(weight|retries|group|id)$/;

// Past this many pairs of lines, a text is shown as replaced whole.
const MAX_COMPARISONS = 4_000_000;

/** @param {unknown} value @returns {value is Record<string, unknown>} */
export const isObject = (value) => typeof value === 'object' && value !== null && !Array.isArray(value);

/** @param {unknown} value */
export function isDefault(value) {
  if (typeof value === 'object' && value !== null) return Object.keys(value).length === 0;
  return !value || /^[A-Z_]+_UNSPECIFIED$/.test(String(value));
}

/** @param {unknown} value @param {string} path @returns {[string, string[]][]} */
function flatten(value, path) {
  if (isDefault(value) && !(value === 0 && ZERO_COUNTS.test(path))) return [];
  if (Array.isArray(value)) {
    return value.some(isObject) ? value.flatMap((item, i) => flatten(item, `${path}[${i}]`)) : [[path, value.map(String)]];
  }
  if (!isObject(value)) return [[path, String(value).replace(/\n$/, '').split('\n')]];
  const inner = Object.entries(value).flatMap(([key, item]) => {
    const field = path ? `${path}.${key}` : key;
    return MAPS.test(path) ? [/** @type {[string, string[]]} */ ([field, String(item || '""').split('\n')])] : flatten(item, field);
  });
  // A message with only defaults still does something, as an empty rewrite does.
  return inner.length > 0 || !path ? inner : [[path, ['{}']]];
}

/**
 * Returns the lines of each field that is set.
 * @param {object | undefined} record @param {string[]} omit
 */
export function fieldsOf(record, omit = []) {
  const hidden = [...BOOKKEEPING, ...omit];
  return new Map(flatten(Object.fromEntries(Object.entries(record ?? {}).filter(([key]) => !hidden.includes(key))), ''));
}

/** @param {string} field @param {string[]} old @param {string[]} next @returns {Line[]} */
function compareLines(field, old, next) {
  /** @param {Line['mark']} mark @returns {(text: string) => Line} */
  const as = (mark) => (text) => ({ mark, field, text });
  let head = 0;
  while (head < old.length && old[head] === next[head]) head++;
  let tail = 0;
  while (tail < Math.min(old.length, next.length) - head && old.at(-1 - tail) === next.at(-1 - tail)) tail++;
  const [a, b] = [old.slice(head, old.length - tail), next.slice(head, next.length - tail)];
  const lines = old.slice(0, head).map(as(' '));
  let [i, j] = [0, 0];
  if (a.length * b.length <= MAX_COMPARISONS) {
    // The length of the longest common subsequence of each pair of suffixes.
    const width = b.length + 1;
    const lengths = new Uint16Array((a.length + 1) * width);
    /** @param {number} x @param {number} y */
    const common = (x, y) => lengths[x * width + y] ?? 0;
    for (let x = a.length - 1; x >= 0; x--) {
      for (let y = b.length - 1; y >= 0; y--) {
        lengths[x * width + y] = a[x] === b[y] ? common(x + 1, y + 1) + 1 : Math.max(common(x + 1, y), common(x, y + 1));
      }
    }
    for (let left, right; (left = a[i]) !== undefined && (right = b[j]) !== undefined; ) {
      const mark = left === right ? ' ' : common(i + 1, j) >= common(i, j + 1) ? '-' : '+';
      lines.push(as(mark)(mark === '+' ? right : left));
      if (mark !== '+') i++;
      if (mark !== '-') j++;
    }
  }
  return lines.concat(a.slice(i).map(as('-')), b.slice(j).map(as('+')), old.slice(old.length - tail).map(as(' ')));
}

/** @param {object | undefined} before @param {object | undefined} after @returns {Line[]} */
export function diff(before, after) {
  const [old, next] = [fieldsOf(before, ['id']), fieldsOf(after, ['id'])];
  return [...new Set([...old.keys(), ...next.keys()])].flatMap((field) => compareLines(field, old.get(field) ?? [], next.get(field) ?? []));
}
