"""The clouds' credential services, as their documents describe them, on one loopback port.

Every secret that it issues holds MARK, so that a test can search for leaks.
"""

import base64
import contextlib
import json
import math
import threading
import time
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

from sandbox.process import reserve_ports

from .fake_s3 import faults

MARK = "pLaNtEd"
HOUR = 3600
INSTANCE_ROLES = "/latest/meta-data/iam/security-credentials/"
GOOGLE_METADATA = "/computeMetadata/v1/instance/service-accounts/default/token"
AZURE_METADATA = "/metadata/identity/oauth2/token"


@dataclass
class Call:
    method: str
    path: str
    fields: dict[str, str]  # Of the query and the form.
    headers: Message
    body: bytes


@dataclass
class Grant:
    key: str  # An AWS key id.
    expires: int
    call: Call

    @property
    def token(self):
        return f"{MARK}-token-{self.key}"

    @property
    def secret(self):
        return f"{MARK}-secret-{self.key}"

    @property
    def expiration(self):
        return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(self.expires))

    def for_aws(self, token_name):
        return {"AccessKeyId": self.key, "SecretAccessKey": self.secret, token_name: self.token,
                "Expiration": self.expiration}


def decode_segment(segment):
    return base64.urlsafe_b64decode(segment + "=" * (-len(segment) % 4))


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def handle(self):
        with contextlib.suppress(OSError):  # A client may have given up waiting.
            super().handle()

    def serve(self):
        path, _, query = self.path.partition("?")
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        is_form = self.headers["Content-Type"] == "application/x-www-form-urlencoded"
        fields = dict(parse_qsl(query) + parse_qsl(body.decode() if is_form else ""))
        status, answer = self.server.service.answer(
            Call(self.command, path, fields, self.headers, body))
        content = (answer if isinstance(answer, str) else json.dumps(answer)).encode()
        self.send_response(status)
        self.send_header("Content-Length", len(content))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_PUT = do_POST = serve


class IdentityService:
    def __init__(self):
        self.calls = []
        self.grants = []
        self.lifetimes = [HOUR]  # Of each grant in turn; the last repeats.
        self.has_sessions = True  # False is IMDSv1.
        self.refusal = None  # A status and a body to answer everything with.
        self.before_answer = lambda call: None
        self._lock = threading.Lock()
        self._listener = ThreadingHTTPServer(("127.0.0.1", reserve_ports()), Handler)
        self._listener.service = self
        self.address = f"127.0.0.1:{self._listener.server_port}"
        self.url = f"http://{self.address}"
        threading.Thread(target=self._listener.serve_forever, args=[0.02], daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._listener.shutdown()
        self._listener.server_close()

    @property
    def as_metadata(self):
        """The environment of a machine whose metadata service this is, for every cloud."""
        return {"AWS_EC2_METADATA_DISABLED": "false", "AWS_EC2_METADATA_SERVICE_ENDPOINT": self.url,
                "NO_GCE_CHECK": "false", "GCE_METADATA_HOST": self.address,
                "AZURE_POD_IDENTITY_AUTHORITY_HOST": self.url}

    def honours(self, request):
        """Whether a request to a store carries something issued here that has not expired."""
        return any(grant.expires > time.time() and (
            request.headers["Authorization"] == f"Bearer {grant.token}"
            or (request.access_key, request.headers["x-amz-security-token"])
            == (grant.key, grant.token)) for grant in self.grants)

    def guard(self, fake):
        """Make a fake store refuse all else."""
        return fake.on("*", faults.error(400, "ExpiredToken"),
                       where=lambda request: not self.honours(request))

    def _grant(self, call):
        with self._lock:
            lifetime = self.lifetimes[min(len(self.grants), len(self.lifetimes) - 1)]
            self.grants.append(
                Grant(f"KEY{len(self.grants) + 1}X", math.ceil(time.time() + lifetime), call))
            return self.grants[-1]

    def answer(self, call):
        self.calls.append(call)
        self.before_answer(call)
        return (self.refusal or self._instance(call) or self._aws(call) or self._oauth(call)
                or (404, ""))

    def _instance(self, call):
        if (call.method, call.path) == ("PUT", "/latest/api/token"):
            if not self.has_sessions:
                return 404, ""
            has_lifetime = call.headers["x-aws-ec2-metadata-token-ttl-seconds"]
            return (200, f"{MARK}-session") if has_lifetime else (400, "")
        if not call.path.startswith(INSTANCE_ROLES):
            return None
        if self.has_sessions and call.headers["x-aws-ec2-metadata-token"] != f"{MARK}-session":
            return 401, ""
        if call.path == INSTANCE_ROLES:
            return 200, "node-role"
        return 200, {"Code": "Success", **self._grant(call).for_aws("Token")}

    def _aws(self, call):
        if action := call.fields.get("Action"):
            members = "".join(f"<{name}>{value}</{name}>"
                              for name, value in self._grant(call).for_aws("SessionToken").items())
            return 200, (f'<{action}Response xmlns="https://sts.amazonaws.com/doc/2011-06-15/">'
                         f"<{action}Result><Credentials>{members}</Credentials></{action}Result>"
                         f"</{action}Response>")
        if call.path == "/federation/credentials":
            grant = self._grant(call)
            return 200, {"roleCredentials": {
                "accessKeyId": grant.key, "secretAccessKey": grant.secret,
                "sessionToken": grant.token, "expiration": grant.expires * 1000}}
        if call.path == "/oidc/token":
            return 200, {"accessToken": f"{MARK}-renewed", "expiresIn": HOUR,
                         "refreshToken": f"{MARK}-next", "tokenType": "Bearer"}
        if call.path == "/container":
            return 200, self._grant(call).for_aws("Token")
        if call.path == "/process":
            return 200, {"Version": 1, **self._grant(call).for_aws("SessionToken")}
        return None

    def _oauth(self, call):
        if call.path == GOOGLE_METADATA and call.headers["Metadata-Flavor"] != "Google":
            return 403, ""
        if call.path == AZURE_METADATA and call.headers["Metadata"] != "true":
            return 400, {"error": "invalid_request"}
        if call.path == "/subject":
            return 200, {"value": "subject from a url"}
        if call.path.endswith(":generateAccessToken"):
            grant = self._grant(call)
            return 200, {"accessToken": grant.token, "expireTime": grant.expiration}
        if not call.path.endswith("/token"):
            return None
        grant = self._grant(call)
        if "api-version" in call.fields:  # Azure's managed identities write it as text.
            return 200, {"access_token": grant.token, "expires_on": str(grant.expires)}
        return 200, {"access_token": grant.token, "token_type": "Bearer",
                     "expires_in": int(grant.expires - time.time())}


def serve(user, fake):
    """For a fixture: the user has no keys, and the fake store takes only what is issued here."""
    del user.env["AWS_ACCESS_KEY_ID"], user.env["AWS_SECRET_ACCESS_KEY"]
    fake.put("a", "a")
    with IdentityService() as service:
        user.env |= {"AWS_ENDPOINT_URL_STS": service.url, "AWS_ENDPOINT_URL_SSO": service.url,
                     "AWS_ENDPOINT_URL_SSO_OIDC": f"{service.url}/oidc",
                     "AZURE_AUTHORITY_HOST": service.url}
        service.refusals = service.guard(fake)
        yield service


def role_profile(name="default"):
    return (f"[profile {name}]\nrole_arn = arn:aws:iam::123456789012:role/{name}\n"
            f"source_profile = {name}\naws_access_key_id = base\n"
            f"aws_secret_access_key = {MARK}-base\n")


def process_profile(user, service):
    """A profile whose credential_process prints what the service issues."""
    program = user.write("get keys", f"""#!/bin/bash
exec 3<>/dev/tcp/{service.address.replace(":", "/")}
printf 'GET /process HTTP/1.0\\r\\n\\r\\n' >&3
tail -1 <&3
""", mode=0o755)
    return f'[default]\ncredential_process = "{program}" --flag\n'
