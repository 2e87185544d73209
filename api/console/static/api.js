// Calls the REST API. Paths are relative, so the console also works under a proxy's prefix.

const tokenItem = "ringward-token";
const timeoutMs = 30_000;
const askAgainMs = 1500;
// The Date header has whole seconds only, so a smaller difference says nothing of the clocks.
const minSkewMs = 3000;

// clockSkew is how far the server's clock is ahead of the browser's.
let clockSkew = 0;

export const token = {
  get: () => sessionStorage.getItem(tokenItem),
  set: (value) => sessionStorage.setItem(tokenItem, value),
  forget: () => sessionStorage.removeItem(tokenItem),
};

// Problem is a refusal by the server or, with status 0, the lack of an answer.
export class Problem extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }

  // isTemporary says whether the same request may succeed later.
  get isTemporary() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }

  // leavesOutcomeOpen says whether a write may have been stored all the same. 507 is a full store.
  get leavesOutcomeOpen() {
    return this.status === 0 || (this.status >= 500 && this.status !== 507);
  }
}

// serverNow is the time by the server's clock, which made all the times that it is compared with.
export const serverNow = () => Date.now() + clockSkew;

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export const ringPath = (ring, ...rest) => ["rings", ring, ...rest].map(encodeURIComponent).join("/");

// request returns a successful response, or throws a Problem. Empty query values are left out.
export async function request(path, { query = {}, headers = {}, signal = AbortSignal.timeout(timeoutMs), ...init } = {}) {
  const params = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  if (token.get()) headers = { ...headers, Authorization: `Bearer ${token.get()}` };
  const response = await fetch(`v1/${path}?${params}`, { ...init, headers, signal, cache: "no-store" }).catch(throwNoAnswer);

  const skew = Date.parse(response.headers.get("Date")) - Date.now();
  clockSkew = Math.abs(skew) > minSkewMs ? skew : 0;

  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new Problem(response.status, problem.detail ?? `the server answered ${response.status}`);
}

export function throwNoAnswer() {
  throw new Problem(0, "the server does not answer");
}

// get asks again while it waits, since a proxy may have given the request to a coordinator that hangs.
// The first request stays open meanwhile, in case the server is only slow.
export async function get(path, query) {
  const finished = new AbortController();
  const ask = async (ms) => {
    const response = await request(path, { query, signal: AbortSignal.any([finished.signal, AbortSignal.timeout(ms)]) });
    return response.json().catch(throwNoAnswer);
  };
  const { promise: laterAnswer, resolve, reject } = Promise.withResolvers();
  const timer = setInterval(() => ask(askAgainMs).then(resolve, (error) => error.isTemporary || reject(error)), askAgainMs);
  try {
    return await Promise.race([ask(timeoutMs), laterAnswer]);
  } finally {
    clearInterval(timer);
    finished.abort();
  }
}

export async function post(path, body, query) {
  const headers = { "Content-Type": "application/json" };
  const response = await request(path, { method: "POST", query, headers, body: JSON.stringify(body) });
  return response.json().catch(throwNoAnswer);
}

// getOrRefusal returns a lasting refusal as {refusal}, for one panel to show while the others go on.
// It still throws what concerns the whole page: an outage, or the need to sign in.
export async function getOrRefusal(path, query) {
  try {
    return await get(path, query);
  } catch (error) {
    const isLasting = error instanceof Problem && !error.isTemporary && error.status !== 401;
    if (isLasting) return { refusal: error.message };
    throw error;
  }
}
