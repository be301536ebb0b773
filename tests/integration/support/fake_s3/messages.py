"""Requests and responses, as the store and the faults see them."""

import re
import threading
from dataclasses import dataclass, field
from email.message import Message
from xml.sax.saxutils import escape

NAMESPACE = "http://s3.amazonaws.com/doc/2006-03-01/"


@dataclass
class Request:
    method: str
    bucket: str
    key: str
    query: dict[str, str]
    headers: Message  # Looked up without regard to case; None if absent.
    client_port: int  # The same for all requests on one connection.
    arrived: float
    answered: float | None = None  # Set before the client can see the answer.
    status: int | None = None
    body: bytes = field(default=b"", repr=False)  # Dropped once answered.
    sent: int = 0  # Bytes in the body of the answer.

    @property
    def operation(self):
        """The name that the S3 API gives it."""
        if not self.key:
            return {"GET": "ListObjectsV2", "HEAD": "HeadBucket", "PUT": "CreateBucket"}.get(
                self.method, "Unknown")
        if "uploads" in self.query:
            return "CreateMultipartUpload"
        if "uploadId" in self.query:
            return {"PUT": "UploadPart", "POST": "CompleteMultipartUpload",
                    "DELETE": "AbortMultipartUpload"}.get(self.method, "Unknown")
        if self.headers["x-amz-copy-source"]:
            return "CopyObject"
        return {"GET": "GetObject", "HEAD": "HeadObject", "PUT": "PutObject",
                "DELETE": "DeleteObject"}.get(self.method, "Unknown")

    def _credential(self, index):
        match = re.search(r"Credential=([^,\s]+)", self.headers["Authorization"] or "")
        return match[1].split("/")[index] if match else None

    @property
    def access_key(self):
        return self._credential(0)

    @property
    def region(self):
        return self._credential(2)


@dataclass
class Response:
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    # Send only this much of the body, wait for `resume` if there is one, and hang up.
    cut_at: int | None = None
    resume: threading.Event | None = None
    # Send nothing, and reset the connection.
    reset: bool = False


def elements(**values):
    return "".join(f"<{name}>{escape(str(value))}</{name}>" for name, value in values.items())


def document(root, content, status=200):
    namespace = "" if root == "Error" else f' xmlns="{NAMESPACE}"'
    text = f'<?xml version="1.0" encoding="UTF-8"?>\n<{root}{namespace}>{content}</{root}>'
    return Response(status, {"Content-Type": "application/xml"}, text.encode())


def error_response(status, code, **details):
    return document("Error", elements(Code=code, Message="said the fake S3", **details), status)


class S3Error(Exception):
    def __init__(self, status, code, headers=None, **details):
        self.response = error_response(status, code, **details)
        self.response.headers |= headers or {}
