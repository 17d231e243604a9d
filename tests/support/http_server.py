"""A server on loopback for http_server.h: NAME RULES SECURITY, which is "", tls or mutual-tls.

A rule answers the requests whose path and body hold its `when`, less the first `skip`, up to `times` times. It gives
`status`, `headers` and `body`, once the file `until` exists. `retry_at` is a Retry-After date, in seconds from now.
Each request is logged to NAME.jsonl, with the names of the files in run/ at that moment.
"""

import json
import ssl
import subprocess
import sys
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

NAME, RULES, SECURITY = sys.argv[1], json.loads(sys.argv[2]), sys.argv[3]


def rule_for(request):
    for rule in RULES:
        if rule.get("when", "") in request:
            rule["seen"] = rule.get("seen", 0) + 1
            if 0 < rule["seen"] - rule.get("skip", 0) <= rule.get("times", rule["seen"]):
                return rule
    return {"status": 404}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        rule = rule_for(self.path + body)
        status = rule.get("status", 200)
        entry = {"path": self.path, "body": json.loads(body or "{}"), "headers": dict(self.headers), "status": status}
        entry |= {"time": time.time(), "files": [file.name for file in Path("run").glob("*")]}
        with open(f"{NAME}.jsonl", "a") as log:
            print(json.dumps(entry), file=log)
        while not Path(rule.get("until", ".")).exists():
            time.sleep(0.05)
        reply = rule.get("body", "{}").encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(reply), **rule.get("headers", {})}.items():
            self.send_header(name, value)
        if "retry_at" in rule:
            self.send_header("Retry-After", formatdate(time.time() + rule["retry_at"], usegmt=True))
        self.end_headers()
        self.wfile.write(reply)

    do_POST = do_GET


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
if SECURITY:
    # NAME.pem holds a key and its self-signed certificate, which serves for the client too.
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout -"
    Path(f"{NAME}.pem").write_bytes(subprocess.check_output(command.split()))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(f"{NAME}.pem")
    context.load_verify_locations(f"{NAME}.pem")
    context.verify_mode = ssl.CERT_REQUIRED if SECURITY == "mutual-tls" else ssl.CERT_NONE
    server.socket = context.wrap_socket(server.socket, server_side=True)
Path(f"{NAME}.jsonl").write_text("")
Path(f"{NAME}.url").write_text(f"{'https' if SECURITY else 'http'}://127.0.0.1:{server.server_port}")
print("ready", flush=True)
server.serve_forever()
