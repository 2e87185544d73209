"""A queue worker for `ringward agent`. All workers share one SQLite file as their queue."""
import http.server, json, os, socketserver, sqlite3, sys

db = sqlite3.connect(sys.argv[1], isolation_level=None, timeout=60)
db.execute("CREATE TABLE IF NOT EXISTS jobs (id INTEGER PRIMARY KEY, part, body, done_under)")
db.execute("CREATE TABLE IF NOT EXISTS fences (part, fence)")
session, fences = "none yet", {}  # fences has an entry for each partition that we own

class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        global session, fences
        body, status = self.rfile.read(int(self.headers.get("Content-Length", 0))), 204
        if self.path == "/ringward/start" and "Ringward-Session" in self.headers:
            session, fences = self.headers["Ringward-Session"], {}
        elif self.headers["Ringward-Session"] != session:
            status = 421
        elif self.path == "/ringward/acquire":
            for owned in json.loads(body)["partitions"]:
                db.execute("INSERT INTO fences VALUES (:partition, :fence)", owned)
                fences[owned["partition"]] = owned["fence"]
        elif self.path == "/ringward/release":
            for lost in json.loads(body)["partitions"]:
                fences.pop(lost["partition"], None)
        elif self.path == "/jobs":
            db.execute("INSERT INTO jobs (part, body) VALUES (?, ?)", (int(self.headers["Ringward-Partition"]), body))
        elif self.path != "/ringward/ping":
            status = 404
        self.send_response_only(status)
        self.end_headers()

class Server(socketserver.TCPServer): allow_reuse_address, request_queue_size, timeout = True, 512, 0.05
server = Server((os.environ["HOST"], int(os.environ["PORT"])), Handler)
while True:  # one thread takes turns, so no job is running when a release is answered
    server.handle_request()
    waiting = "SELECT id, part, body FROM jobs WHERE done_under IS NULL AND part IN (SELECT value FROM json_each(?))"
    for job, part, body in db.execute(waiting + " ORDER BY id LIMIT 10", [json.dumps(list(fences))]).fetchall():
        print(os.environ["RINGWARD_NODE"], "does", body, flush=True)
        still_ours = "?1 = (SELECT max(fence) FROM fences WHERE fences.part = jobs.part)"  # no later owner has begun
        db.execute("UPDATE jobs SET done_under = ?1 WHERE id = ?2 AND " + still_ours, (fences[part], job))
