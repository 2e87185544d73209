// Numbers, times and lists in words.

const numberFormat = (options) => new Intl.NumberFormat("en", options).format;
const whole = numberFormat({});
const threeDigits = numberFormat({ maximumSignificantDigits: 3 });

// compact shows 12345 as "12.3K".
export const compact = numberFormat({ notation: "compact", maximumSignificantDigits: 3 });
export const percent = (fraction) => `${threeDigits(100 * fraction)}%`;
export const factor = (ratio) => `${ratio.toFixed(2)}×`;
export const count = (n, noun) => `${whole(n)} ${noun}${n === 1 ? "" : "s"}`;
export const sum = (list, valueOf) => list.reduce((total, item) => total + valueOf(item), 0);

// sentence gives a text from the server a capital letter.
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

// visibleText returns a user's text as it is, unless white space or hidden characters could make it
// pass for another. Then it quotes the text, and spells those out.
export function visibleText(text) {
  const isPlain = !/^[ "]| $| {2}|[^\S ]|\p{C}/u.test(text);
  if (isPlain) return text;
  const spell = (character) => (character === " " ? "␣" : `\\u{${character.codePointAt(0).toString(16)}}`);
  return `"${text.replace(/[\s\p{C}]/gu, spell)}"`;
}

// byName sorts n2 before n10.
export const byName = new Intl.Collator("en", { numeric: true }).compare;

// shortList names the first few and counts the rest. It never says "and 1 more".
export function shortList(names, shown = 3) {
  if (names.length <= shown + 1) return names.join(", ");
  return `${names.slice(0, shown).join(", ")} and ${whole(names.length - shown)} more`;
}

export function duration(ms) {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (seconds < 60) return `${seconds} s`;
  if (minutes < 60) return `${minutes} min`;
  if (hours < 48) return `${hours} h ${minutes % 60} min`;
  return `${Math.floor(hours / 24)} days`;
}

// goDuration shortens a duration as Go writes it: 1m2.345678s becomes 1m2.35s.
export const goDuration = (text) => text.replace(/\d+\.\d+/, (number) => threeDigits(number));

// withoutZeros writes 24h0m0s as 24h.
export const withoutZeros = (text) => text.replace(/(?<=\dm)0s$/, "").replace(/(?<=\dh)0m$/, "");

// bytes shows 1234567 as "1.23 MB".
export function bytes(n) {
  const units = ["B", "kB", "MB", "GB", "TB", "PB"];
  const rounded = Number(n.toPrecision(3));
  const power = units.findLastIndex((_, i) => i === 0 || rounded >= 1000 ** i);
  return `${threeDigits(rounded / 1000 ** power)} ${units[power]}`;
}

const clock = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const timeOnly = new Intl.DateTimeFormat(undefined, clock);
const withDate = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", ...clock });
const inFull = new Intl.DateTimeFormat(undefined, { year: "numeric", month: "short", day: "numeric", timeZoneName: "short", ...clock });

export const fullTime = (time) => inFull.format(new Date(time));

// shortTime leaves out the date if it is today's.
export function shortTime(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? timeOnly.format(date) : withDate.format(date);
}

// fractionOfSpace turns a hash, or a number of hashes, into a fraction of the hash space.
export const fractionOfSpace = (hash) => Number(hash) / 2 ** 64;
