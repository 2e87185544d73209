// Numbers, times and lists in words.

const number = (options) => new Intl.NumberFormat("en", options).format;
const whole = number({});
const threeDigits = number({ maximumSignificantDigits: 3 });

export const compact = number({ notation: "compact", maximumSignificantDigits: 3 });
export const percent = (fraction) => `${threeDigits(100 * fraction)}%`;
export const times = (ratio) => `${ratio.toFixed(2)}×`;
export const count = (n, noun) => `${whole(n)} ${noun}${n === 1 ? "" : "s"}`;
export const sum = (list, of) => list.reduce((total, item) => total + of(item), 0);
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const byName = new Intl.Collator("en", { numeric: true }).compare;

export function some(names, shown = 3) {
  return names.length <= shown + 1 ? names.join(", ") : `${names.slice(0, shown).join(", ")} and ${whole(names.length - shown)} more`;
}

export function duration(ms) {
  const s = Math.max(0, Math.floor(ms / 1000));
  if (s < 60) return `${s} s`;
  if (s < 3600) return `${Math.floor(s / 60)} min`;
  if (s < 172800) return `${Math.floor(s / 3600)} h ${Math.floor(s / 60) % 60} min`;
  return `${Math.floor(s / 86400)} days`;
}

// took shortens one of Go's durations, such as 1m2.345678s.
export const took = (text) => text.replace(/\d+\.\d+/, (n) => threeDigits(n));

const clock = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const timeOnly = new Intl.DateTimeFormat(undefined, clock);
const withDate = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", ...clock });
const inFull = new Intl.DateTimeFormat(undefined, { year: "numeric", month: "short", day: "numeric", timeZoneName: "short", ...clock });

export const moment = (time) => inFull.format(new Date(time));

// when leaves out the date if it is today's.
export function when(time) {
  const date = new Date(time);
  return (date.toDateString() === new Date().toDateString() ? timeOnly : withDate).format(date);
}

// position returns where a hash, a decimal string, lies in the hash space: from 0 to 1.
export const position = (hash) => Number(hash) / 2 ** 64;
