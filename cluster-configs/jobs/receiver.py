"""Stands in for your service in the guides. It prints each POST to localhost:8080, and answers 202."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        print(f"POST {self.path}\n{self.headers}{body.decode(errors='replace')}\n", flush=True)
        if self.path == "/alerts":
            print(json.loads(body)["text"], flush=True)
        self.send_response_only(202)
        self.end_headers()


with HTTPServer(("127.0.0.1", 8080), Receiver) as server:
    print("Listening on localhost:8080", flush=True)
    server.serve_forever()
