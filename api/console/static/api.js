// Calls the REST API. Paths are relative, so the console also works under a proxy's prefix.

const tokenItem = "ringward-token";
const patience = 30_000;
let clockSkew = 0;

export const token = {
  get: () => sessionStorage.getItem(tokenItem),
  set: (value) => sessionStorage.setItem(tokenItem, value),
  forget: () => sessionStorage.removeItem(tokenItem),
};

// Problem is a refusal by the server, or with status 0 the lack of an answer.
export class Problem extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }

  // passing says whether the same request may succeed later.
  get passing() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

// now is the time by the server's clock, which made all the times that it is compared with.
export const now = () => Date.now() + clockSkew;

export const ringPath = (ring, ...rest) => ["rings", ring, ...rest].map(encodeURIComponent).join("/");

// request returns a successful response, or throws a Problem. Empty query values are left out.
export async function request(path, { query = {}, headers = {}, signal = AbortSignal.timeout(patience), ...init } = {}) {
  const params = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  if (token.get()) headers = { ...headers, Authorization: `Bearer ${token.get()}` };
  const response = await fetch(`v1/${path}?${params}`, { ...init, headers, signal, cache: "no-store" }).catch(noAnswer);
  const skew = Date.parse(response.headers.get("Date")) - Date.now();
  clockSkew = Math.abs(skew) > 3000 ? skew : 0; // the header has whole seconds only
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new Problem(response.status, problem.detail ?? `the server answered ${response.status}`);
}

export function noAnswer() {
  throw new Problem(0, "the server does not answer");
}

export const get = async (path, query) => (await request(path, { query })).json().catch(noAnswer);

export async function post(path, body, query) {
  const response = await request(path, { method: "POST", query, body: JSON.stringify(body), headers: { "Content-Type": "application/json" } });
  return response.json().catch(noAnswer);
}

// orRefusal turns a lasting refusal into {refusal}, for a panel to show while the others go on.
export function orRefusal(error) {
  if (!(error instanceof Problem) || error.passing || error.status === 401) throw error;
  return { refusal: error.message };
}
