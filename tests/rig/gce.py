"""A small stand-in for Compute Engine's and Cloud Storage's REST APIs. For more routes, subclass it and use `route`."""

import itertools
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

PROJECT, REGION = "lab", "us-central1"
ZONES = [f"{REGION}-a", f"{REGION}-b", "europe-west4-a"]
COMPUTE = f"/compute/v1/projects/{PROJECT}"
TYPES = {
    "e2-standard-4": (4, 16384, 0, ""),
    "n1-standard-8": (8, 30720, 0, ""),
    "g2-standard-4": (4, 16384, 1, "nvidia-l4"),
    "g2-standard-24": (24, 98304, 2, "nvidia-l4"),
    "a2-ultragpu-1g": (12, 174080, 1, "nvidia-a100-80gb"),
}


class Request(NamedTuple):
    query: dict
    body: object


class Refusal(Exception):
    def __init__(self, status, reason, message):
        self.status = status
        self.body = {"error": {"code": status, "message": message, "errors": [{"reason": reason, "message": message}]}}


def route(method, pattern, *permissions):
    """The pattern's groups follow the request as arguments. The permissions are those that Google asks for it."""

    def mark(function):
        function.route = method, re.compile(pattern), permissions
        return function

    return mark


def found(things, name):
    if name not in things:
        raise Refusal(404, "notFound", f"The resource '{name}' was not found")
    return things[name]


class Gce:
    def __init__(self):
        self.instances, self.firewalls, self.objects = {}, {}, {}
        """By (zone, name), by name, and by (bucket, key)."""
        self.operations, self.used, self.denied = {}, set(), set()
        self.launch_errors = {}
        """By zone: the code and the message with which an insert's operation fails."""
        self._ids, self._lock = itertools.count(1), threading.RLock()
        names = dict.fromkeys(name for kind in type(self).__mro__ for name in vars(kind))
        self._routes = [method for name in names if hasattr(method := getattr(self, name, None), "route")]

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), type("Handler", (_Handler,), {"gce": self}))
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def answer(self, method, path, request):
        for function in self._routes:
            verb, pattern, permissions = function.route
            if verb == method and (match := pattern.fullmatch(path)):
                self.used.update(permissions)
                for permission in self.denied.intersection(permissions):
                    raise Refusal(403, "forbidden", f"Required '{permission}' permission for 'projects/{PROJECT}'")
                with self._lock:
                    return function(request, *map(unquote, match.groups()))
        raise Refusal(400, "invalid", f"The stand-in has no route {method} {path}")

    def operation(self, request, error=None):
        """It is done once it is asked after."""
        name = f"operation-{request.query.get('requestId') or next(self._ids)}"
        failure = {"error": {"errors": [{"code": error[0], "message": error[1]}]}} if error else {}
        self.operations.setdefault(name, {"name": name, "status": "DONE"} | failure)
        return {"name": name, "status": "RUNNING"}

    @route("POST", "/token")
    def token(self, request):
        return {"access_token": "test", "expires_in": 3600}

    @route("POST", f"{COMPUTE}/zones/[^/]+/operations/([^/]+)/wait", "compute.zoneOperations.get")
    def wait_in_zone(self, request, name):
        return found(self.operations, name)

    @route("POST", f"{COMPUTE}/global/operations/([^/]+)/wait", "compute.globalOperations.get")
    def wait_globally(self, request, name):
        return found(self.operations, name)

    @route("GET", f"{COMPUTE}/aggregated/machineTypes", "compute.machineTypes.list")
    def list_types(self, request):
        def described(name, cpus, memory_mb, gpus, card):
            cards = [{"guestAcceleratorType": card, "guestAcceleratorCount": gpus}] if gpus else []
            return {"name": name, "guestCpus": cpus, "memoryMb": memory_mb, "accelerators": cards}

        types = [described(name, *facts) for name, facts in TYPES.items() if name in request.query.get("filter", name)]
        return {"items": {f"zones/{zone}": {"machineTypes": [t | {"zone": zone} for t in types]} for zone in ZONES}}

    @route("GET", f"{COMPUTE}/aggregated/instances", "compute.instances.list")
    def list_instances(self, request):
        wanted = dict(re.findall(r'labels\.([\w-]+) ?= ?"?([\w-]+)', request.query.get("filter", "")))
        items = {f"zones/{zone}": {"instances": []} for zone in ZONES}
        for (zone, _), instance in self.instances.items():
            if wanted.items() <= instance.get("labels", {}).items():
                items[f"zones/{zone}"]["instances"].append(instance)
        return {"items": items}

    @route(
        "POST",
        f"{COMPUTE}/zones/([^/]+)/instances",
        *(f"compute.instances.{verb}" for verb in ("create", "setLabels", "setMetadata", "setTags")),
        *("compute.disks.create", "compute.disks.setLabels", "compute.images.useReadOnly"),
        *("compute.subnetworks.use", "compute.subnetworks.useExternalIp"),
    )
    def insert_instance(self, request, zone):
        if f"operation-{request.query.get('requestId')}" in self.operations or zone in self.launch_errors:
            return self.operation(request, self.launch_errors.get(zone))
        if (key := (zone, request.body["name"])) in self.instances:
            raise Refusal(409, "alreadyExists", f"The resource '{key[1]}' already exists")
        if not re.fullmatch(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?", key[1]):
            raise Refusal(400, "invalid", f"Invalid value for field 'resource.name': '{key[1]}'")
        number = next(self._ids)
        self.instances[key] = request.body | {"id": str(number), "status": "RUNNING", "zone": f"{COMPUTE}/zones/{zone}"}
        for card in request.body.get("networkInterfaces", []):
            card["networkIP"] = f"10.0.0.{number % 250 + 1}"
            for access in card.get("accessConfigs", []):
                access.setdefault("natIP", f"192.0.2.{number % 250 + 1}")
        return self.operation(request)

    @route("POST", f"{COMPUTE}/zones/([^/]+)/instances/([^/]+)/start", "compute.instances.start")
    def start_instance(self, request, zone, name):
        found(self.instances, (zone, name))["status"] = "RUNNING"
        return self.operation(request)

    @route("POST", f"{COMPUTE}/zones/([^/]+)/instances/([^/]+)/stop", "compute.instances.stop")
    def stop_instance(self, request, zone, name):
        found(self.instances, (zone, name))["status"] = "TERMINATED"
        return self.operation(request)

    @route("DELETE", f"{COMPUTE}/zones/([^/]+)/instances/([^/]+)", "compute.instances.delete")
    def delete_instance(self, request, zone, name):
        found(self.instances, (zone, name))
        del self.instances[zone, name]
        return self.operation(request)

    @route("GET", f"{COMPUTE}/regions/([^/]+)/subnetworks/([^/]+)", "compute.subnetworks.get")
    def get_subnetwork(self, request, region, name):
        return {"name": name, "network": f"projects/{PROJECT}/global/networks/of-{name}"}

    @route("GET", f"{COMPUTE}/global/firewalls/([^/]+)", "compute.firewalls.get")
    def get_firewall(self, request, name):
        return found(self.firewalls, name)

    @route("POST", f"{COMPUTE}/global/firewalls", "compute.firewalls.create", "compute.networks.updatePolicy")
    def insert_firewall(self, request):
        if request.body["name"] in self.firewalls:
            raise Refusal(409, "alreadyExists", f"The resource '{request.body['name']}' already exists")
        self.firewalls[request.body["name"]] = request.body
        return self.operation(request)

    @route("DELETE", f"{COMPUTE}/global/firewalls/([^/]+)", "compute.firewalls.delete", "compute.networks.updatePolicy")
    def delete_firewall(self, request, name):
        found(self.firewalls, name)
        del self.firewalls[name]
        return self.operation(request)

    @route("PUT", "/([^/]+)/(.+)", "storage.objects.create")
    def put_object(self, request, bucket, key):
        if "X-Goog-Signature" not in request.query:
            raise Refusal(403, "forbidden", "The address is not signed")
        self.objects[bucket, key] = request.body
        return {}

    @route("GET", "/download/storage/v1/b/([^/]+)/o/(.+)", "storage.objects.get")
    def get_object(self, request, bucket, key):
        return found(self.objects, (bucket, key))

    @route("DELETE", "/storage/v1/b/([^/]+)/o/(.+)", "storage.objects.delete")
    def delete_object(self, request, bucket, key):
        found(self.objects, (bucket, key))
        del self.objects[bucket, key]
        return {}


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length") or 0))
        is_json = body and "json" in self.headers.get("Content-Type", "")
        request = Request(dict(parse_qsl(url.query)), json.loads(body) if is_json else body)
        try:
            status, answer = 200, self.gce.answer(self.command, url.path, request)
        except Refusal as refusal:
            status, answer = refusal.status, refusal.body
        data = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond

    def log_message(self, *_):
        pass
