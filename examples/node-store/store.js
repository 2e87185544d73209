// A replica of a key-value store, for `ringward agent`. It is a sorted map from text to
// text, kept in memory and in a log. The agent does the routing, quorums, copies and repair.
const fs = require("node:fs");
const http = require("node:http");
const path = require("node:path");
const { json } = require("node:stream/consumers");

const entries = []; // sorted by key
let session = "none yet";

// indexOf returns the place of the first entry at or after a key.
function indexOf(key) {
  let low = 0, high = entries.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (entries[middle].key < key) low = middle + 1;
    else high = middle;
  }
  return low;
}

const find = (key) => (entries[indexOf(key)]?.key === key ? entries[indexOf(key)] : null);

// apply takes the body of a put or of a delete.
function apply({ entries: added = [], ranges = [] }) {
  for (const entry of added) entries.splice(indexOf(entry.key), find(entry.key) ? 1 : 0, entry);
  for (const { from, to } of ranges) entries.splice(indexOf(from), indexOf(to) - indexOf(from));
}

// Replay the log. A crash may have cut off its last line, which was never acknowledged.
const log = fs.openSync(process.argv[2], "a+");
fs.fsyncSync(fs.openSync(path.dirname(process.argv[2]), "r"));
const logged = fs.readFileSync(log, "ascii");
fs.ftruncateSync(log, logged.lastIndexOf("\n") + 1);
for (const line of logged.split("\n").slice(0, -1)) apply(JSON.parse(line));

// If the disk fails, this throws, the process exits, and the agent starts it again.
function write(change) {
  fs.appendFileSync(log, JSON.stringify(change) + "\n");
  fs.fsyncSync(log);
  apply(change);
}

const calls = {
  "/ringward/start": () => {},
  "/ringward/ping": () => {},
  "/ringward/acquire": () => {}, // only on an exclusive ring
  "/ringward/release": () => {},
  "/ringward/put": write,
  "/ringward/delete": write,
  "/ringward/get": ({ keys }) => ({ values: keys.map((key) => find(key)?.value ?? null) }),
  "/ringward/scan": ({ from, to, limit }) => ({
    entries: entries.slice(indexOf(from), Math.min(indexOf(to), indexOf(from) + limit)),
  }),
};

http.createServer(async (request, response) => {
  const call = calls[request.url];
  const body = await json(request).catch(() => null);
  // Nothing below waits, so no call of an earlier session can run after a start.
  if (request.url === "/ringward/start") session = request.headers["ringward-session"] ?? session;
  if (request.headers["ringward-session"] !== session) return response.writeHead(421).end();
  if (!call || !body) return response.writeHead(call ? 400 : 404).end();
  response.end(JSON.stringify(call(body) ?? {}));
}).listen(process.env.PORT, process.env.HOST);
