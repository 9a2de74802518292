// Values as people read them.

/** @param {number} n */
export const number = (n) => n.toLocaleString('en');

/** @param {number} n @param {string} thing */
export const count = (n, thing) => `${number(n)} ${thing}${n === 1 ? '' : 's'}`;

/** Spells "VERDICT_PARTLY_BLOCKED" as "partly blocked". @param {string} value */
export const enumWords = (value) => value.replace(/^[A-Z]+_/, '').replaceAll('_', ' ').toLowerCase();

/** A name such as acls/shop keeps its spelling. @param {string} text */
export const sentence = (text) => text.replace(/^[a-z](?=[a-z'-]*[,:;.]?(\s|$))/, (first) => first.toUpperCase());

/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const UNITS = [['day', 86_400], ['hour', 3600], ['minute', 60]];
const relative = new Intl.RelativeTimeFormat('en');

/** @param {string} timestamp */
export function fromNow(timestamp) {
  const seconds = (Date.parse(timestamp) - Date.now()) / 1000;
  const unit = UNITS.find(([, size]) => Math.abs(seconds) >= size);
  return unit ? relative.format(Math.trunc(seconds / unit[1]), unit[0]) : seconds > 5 ? 'within a minute' : 'just now';
}

/** @param {readonly string[]} items @param {number} most */
export function brief(items, most = 3) {
  return items.slice(0, most).join(', ') + (items.length > most ? ` and ${number(items.length - most)} more` : '');
}
