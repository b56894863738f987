"""A mock of ONAP's DMaaP bus controller, with its paths, required members and statuses. It moves no messages.

Usage: dmaap.py ADDRESS PORT CERTIFICATE KEY
"""

import json
import ssl
import sys
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count
from typing import Any
from urllib.parse import unquote, urlsplit

Thing = dict[str, Any]
# Each collection's id, the members that it requires, and the status of a success.
COLLECTIONS = {
    "topics": ("fqtn", ["topicName", "topicDescription", "owner"], 201),
    "feeds": ("feedId", ["feedName", "feedVersion", "owner", "asprClassification"], 200),
    "mr_clients": ("mrClientId", ["fqtn", "dcaeLocationName", "clientRole", "action"], 200),
    "dr_pubs": ("pubId", ["feedId", "dcaeLocationName"], 201),
    "dr_subs": ("subId", ["feedId", "dcaeLocationName"], 201),
}
things: dict[str, dict[str, Thing]] = {name: {} for name in COLLECTIONS}
numbers = count(1)


def error(status: int, message: str) -> tuple[int, Thing]:
    return status, {"code": status, "message": message}


def create(collection: str, thing: Thing, use_existing: bool) -> tuple[int, Thing]:
    member, required, status = COLLECTIONS[collection]
    if missing := [name for name in required if not thing.get(name)]:
        return error(400, f"missing required field {missing[0]}")
    for parent, key in (("topics", "fqtn"), ("feeds", "feedId")):
        if key in required and thing[key] not in things[parent]:
            return error(404, f"{key} not found")
    if collection in ("topics", "feeds"):
        identity = [name for name in required if name.endswith(("Name", "Version"))]
        for old in things[collection].values():
            if all(old[name] == thing[name] for name in identity):
                return (status, old) if use_existing else error(409, "it already exists")
    key = f"org.onap.dmaap.mr.{thing['topicName']}" if collection == "topics" else str(next(numbers))
    thing |= {member: key, "status": "VALID"}
    if collection == "feeds":
        thing |= {"publishURL": f"https://dmaap-dr-prov/publish/{key}", "logURL": f"https://dmaap-dr-prov/feedlog/{key}"}
    if collection == "mr_clients":
        thing["topicURL"] = f"https://message-router:3905/events/{thing['fqtn']}"
    things[collection][key] = thing
    return status, thing


class Handler(BaseHTTPRequestHandler):
    def answer(self) -> tuple[int, Any]:
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        collection, _, key = unquote(url.path).removeprefix("/webapi/").partition("/")
        if self.headers.get("Authorization") != "Basic " + b64encode(b"dcae:bus-password").decode():
            return error(401, "Unauthorized")
        if collection not in things or (key and key not in things[collection]):
            return error(404, "Requested object not found")
        if self.command == "GET":
            return 200, things[collection][key] if key else list(things[collection].values())
        if self.command == "DELETE" and key:
            del things[collection][key]
            return 204, None
        if self.command == "PUT" and key and collection == "topics":
            return error(400, "Method /PUT not supported for /topics")
        if self.command == "PUT" and key and collection == "feeds":
            # These three are all that a feed takes, and one that the request lacks is reset.
            given = json.loads(body)
            things[collection][key] |= {name: given.get(name) for name in ("feedDescription", "formatUuid")}
            things[collection][key]["suspended"] = given.get("suspended", False)
            return 200, things[collection][key]
        if self.command != "POST" or key:
            return error(405, "Method Not Allowed")
        if self.headers.get("Content-Type") != "application/json":
            return error(415, "Unsupported Media Type")
        return create(collection, json.loads(body), url.query.lower() == "useexisting=true")

    def do_GET(self) -> None:
        status, reply = self.answer()
        self.send_response(status)
        self.end_headers()
        self.wfile.write(b"" if reply is None else json.dumps(reply).encode())

    do_POST = do_PUT = do_DELETE = do_GET


server = HTTPServer((sys.argv[1], int(sys.argv[2])), Handler)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(sys.argv[3], sys.argv[4])
server.socket = tls.wrap_socket(server.socket, server_side=True)
server.serve_forever()
