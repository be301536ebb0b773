"""One bucket in memory, and the S3 operations on it. Signatures are left to real servers."""

import base64
import bisect
import calendar
import hashlib
import itertools
import os
import re
import threading
import time
import zlib
from dataclasses import dataclass, field, replace
from urllib.parse import quote_plus, unquote
from xml.etree import ElementTree

from ..files import Content
from .messages import Response, S3Error, document, elements

MINIMUM_PART_SIZE = 5 << 20
ALLOWED_SKEW = 15 * 60
DIGESTS = {
    "x-amz-checksum-crc32": lambda data: zlib.crc32(data).to_bytes(4, "big"),
    "x-amz-checksum-sha256": lambda data: hashlib.sha256(data).digest(),
}


@dataclass(frozen=True)
class Object:
    data: bytes
    etag: str
    headers: dict[str, str] = field(default_factory=dict)
    part_sizes: tuple[int, ...] = ()


def metadata(request):
    return {name: value for name, value in request.headers.items()
            if name.lower().startswith("x-amz-meta-")}


class Store:
    def __init__(self, name):
        self.name = name
        self.objects = {}
        self.uploads = {}  # Open multipart uploads: id to {part number: Object}.
        self.landed = []  # Keys in the order in which clients made them visible.

        # What kind of server this is. Tests may change these at any time.
        self.region = "us-east-1"
        self.region_in_header = True  # False names it only in the error's body, as Swift does.
        self.clock_offset = 0
        self.checksum_headers = "verify"  # Or "refuse", or "ignore".
        self.kms = False
        self.page_size = 1000
        self.joined_etag = "{md5}-{parts}"  # Of a multipart object. There is also {random}.

        self._sorted_keys = None
        self._upload_ids = itertools.count(1)
        self._upload_metadata = {}
        self._lock = threading.Lock()

    def _encryption(self):
        return {"x-amz-server-side-encryption": "aws:kms"} if self.kms else {}

    def _new_object(self, data, headers=None):
        etag = os.urandom(16).hex() if self.kms else hashlib.md5(data).hexdigest()
        return Object(data, f'"{etag}"', {**self._encryption(), **(headers or {})})

    def _set(self, objects):
        with self._lock:
            self.objects.update(objects)
            self._sorted_keys = None

    def put(self, key, content, headers=None):
        data = content.encode() if isinstance(content, str) else content
        self._set({key: self._new_object(data, headers)})

    def put_all(self, contents, prefix=""):
        for key, content in contents.items():
            self.put(prefix + key, content)

    def prefill(self, prefix, count):
        """Add many keys, which share one object."""
        self._set(dict.fromkeys((f"{prefix}{n:07}" for n in range(count)), self._new_object(b"x")))

    def remove(self, key):
        with self._lock:
            self.objects.pop(key, None)
            self._sorted_keys = None

    def get(self, key):
        return Content(self.objects[key].data)

    def keys(self, prefix=""):
        with self._lock:
            return sorted(key for key in self.objects if key.startswith(prefix))

    def contents(self, prefix=""):
        return {key.removeprefix(prefix): self.get(key) for key in self.keys(prefix)}

    def answer(self, request):
        try:
            self._admit(request)
            name = re.sub(r"([A-Z])", r"_\1", request.operation).lower()
            return getattr(self, name)(request)
        except S3Error as error:
            return error.response

    def _admit(self, request):
        if request.bucket != self.name:
            raise S3Error(404, "NoSuchBucket")
        if request.region not in (None, self.region):
            headers = {"x-amz-bucket-region": self.region} if self.region_in_header else {}
            raise S3Error(400, "AuthorizationHeaderMalformed", headers, Region=self.region)
        if stamp := request.headers["x-amz-date"]:
            signed = calendar.timegm(time.strptime(stamp, "%Y%m%dT%H%M%SZ"))
            if abs(signed - time.time() - self.clock_offset) > ALLOWED_SKEW:
                raise S3Error(403, "RequestTimeTooSkewed")
        if "aws-chunked" in (request.headers["Content-Encoding"] or ""):
            raise S3Error(501, "NotImplemented")
        if self.checksum_headers == "refuse" and request.method in ("PUT", "POST") and any(
                "checksum" in name.lower() for name in request.headers):
            raise S3Error(400, "InvalidArgument")

    def _verified_body(self, request):
        digests = {"Content-MD5": lambda data: hashlib.md5(data).digest()}
        if self.checksum_headers == "verify":
            digests |= DIGESTS
        for header, digest in digests.items():
            claimed = request.headers[header]
            if claimed and base64.b64decode(claimed) != digest(request.body):
                raise S3Error(400, "BadDigest")
        return request.body

    def _land(self, request, stored):
        with self._lock:
            if request.headers["If-None-Match"] == "*" and request.key in self.objects:
                raise S3Error(412, "PreconditionFailed")
            self.objects[request.key] = stored
            self._sorted_keys = None
            self.landed.append(request.key)

    def _unknown(self, request):
        raise S3Error(501, "NotImplemented")

    def _head_bucket(self, request):
        return Response(headers={"x-amz-bucket-region": self.region})

    _create_bucket = _head_bucket

    def _page(self, prefix, after, delimiter, size):
        """The next keys and common prefixes, and where to go on from if there are more."""
        with self._lock:
            if self._sorted_keys is None:
                self._sorted_keys = sorted(self.objects)
            keys = self._sorted_keys
            index = max(bisect.bisect_left(keys, prefix), bisect.bisect_right(keys, after))
            page = {}
            while index < len(keys) and keys[index].startswith(prefix):
                if len(page) == size:
                    return page, after
                after = keys[index]
                end = after.find(delimiter, len(prefix)) if delimiter else -1
                if end < 0:
                    page[after] = self.objects[after]
                else:
                    common = after[:end + len(delimiter)]
                    page[common] = None
                    after = common + "\U0010ffff"
                index = bisect.bisect_right(keys, after)
            return page, None

    def _list_objects_v2(self, request):
        query = request.query
        after = query.get("start-after", "")
        if "continuation-token" in query:
            after = base64.b64decode(query["continuation-token"]).decode()
        size = min(int(query.get("max-keys", 1000)), self.page_size)
        page, after = self._page(query.get("prefix", ""), after, query.get("delimiter"), size)

        encoded = query.get("encoding-type") == "url"
        content = elements(Name=self.name, KeyCount=len(page),
                           IsTruncated="false" if after is None else "true")
        if after is not None:
            content += elements(NextContinuationToken=base64.b64encode(after.encode()).decode())
        for key, stored in page.items():
            name = quote_plus(key, safe="/") if encoded else key
            if stored is None:
                content += f"<CommonPrefixes>{elements(Prefix=name)}</CommonPrefixes>"
            else:
                entry = elements(Key=name, LastModified="2020-01-01T00:00:00.000Z",
                                 ETag=stored.etag, Size=len(stored.data))
                content += f"<Contents>{entry}</Contents>"
        # Last, where MinIO puts it: a client cannot decode names as it meets them.
        if encoded:
            content += elements(EncodingType="url")
        return document("ListBucketResult", content)

    def _get_object(self, request):
        stored = self.objects.get(request.key)
        if stored is None:
            raise S3Error(404, "NoSuchKey")
        if (request.headers["If-Match"] or stored.etag).strip('"') != stored.etag.strip('"'):
            raise S3Error(412, "PreconditionFailed")
        headers = {"ETag": stored.etag, "Last-Modified": "Wed, 01 Jan 2020 00:00:00 GMT",
                   "Accept-Ranges": "bytes", **stored.headers}
        size = len(stored.data)
        if "partNumber" in request.query:
            sizes, number = stored.part_sizes or (size,), int(request.query["partNumber"])
            start, end = sum(sizes[:number - 1]), sum(sizes[:number])
            if stored.part_sizes:
                headers["x-amz-mp-parts-count"] = str(len(sizes))
        elif match := re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers["Range"] or ""):
            start, end = int(match[1]), min(int(match[2] or size) + 1, size)
        else:
            return Response(200, headers, stored.data)
        if start >= size:
            raise S3Error(416, "InvalidRange")
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
        return Response(206, headers, stored.data[start:end])

    _head_object = _get_object

    def _put_object(self, request):
        stored = self._new_object(self._verified_body(request), metadata(request))
        self._land(request, stored)
        return Response(headers={"ETag": stored.etag, **stored.headers})

    def _copy_object(self, request):
        source = self.objects[unquote(request.headers["x-amz-copy-source"]).split("/", 2)[2]]
        self._set({request.key: replace(source, headers=metadata(request))})
        return document("CopyObjectResult", elements(ETag=source.etag))

    def _delete_object(self, request):
        self.remove(request.key)
        return Response(204)

    def _parts(self, request):
        if request.query["uploadId"] not in self.uploads:
            raise S3Error(404, "NoSuchUpload")
        return self.uploads[request.query["uploadId"]]

    def _create_multipart_upload(self, request):
        upload_id = f"upload+{next(self._upload_ids)}/="  # Needs encoding, as real ones can.
        self.uploads[upload_id] = {}
        self._upload_metadata[upload_id] = metadata(request)
        response = document("InitiateMultipartUploadResult",
                            elements(Bucket=self.name, Key=request.key, UploadId=upload_id))
        response.headers |= self._encryption()
        return response

    def _upload_part(self, request):
        part = self._new_object(self._verified_body(request))
        self._parts(request)[int(request.query["partNumber"])] = part
        return Response(headers={"ETag": part.etag, **part.headers})

    def _complete_multipart_upload(self, request):
        uploaded = self._parts(request)
        listed = [(int(part.findtext("{*}PartNumber")), part.findtext("{*}ETag").strip('"'))
                  for part in ElementTree.fromstring(request.body).iterfind("{*}Part")]
        if not listed or listed != sorted(listed):
            raise S3Error(400, "InvalidPartOrder")
        if any(n not in uploaded or uploaded[n].etag.strip('"') != etag for n, etag in listed):
            raise S3Error(400, "InvalidPart")
        parts = [uploaded[number] for number, _ in listed]
        if any(len(part.data) < MINIMUM_PART_SIZE for part in parts[:-1]):
            raise S3Error(400, "EntityTooSmall")

        digest = hashlib.md5(b"".join(bytes.fromhex(etag) for _, etag in listed)).hexdigest()
        headers = parts[0].headers | self._upload_metadata.get(request.query["uploadId"], {})
        etag = self.joined_etag.format(md5=digest, parts=len(parts), random=os.urandom(16).hex())
        stored = Object(b"".join(part.data for part in parts), f'"{etag}"',
                        headers, tuple(len(part.data) for part in parts))
        self._land(request, stored)
        del self.uploads[request.query["uploadId"]]
        response = document("CompleteMultipartUploadResult",
                            elements(Bucket=self.name, Key=request.key, ETag=stored.etag))
        response.headers |= stored.headers
        return response

    def _abort_multipart_upload(self, request):
        self._parts(request)
        del self.uploads[request.query["uploadId"]]
        return Response(204)
