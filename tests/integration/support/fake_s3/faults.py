"""Ways to misbehave, for `FakeS3.on`.

A fault is a function of the request and of `proceed`, which carries the request out and returns
the honest response. It returns the response to send.
"""

import itertools
import threading
import time

from sandbox.process import wait_until

from .messages import Response, error_response


def error(status, code, headers=None):
    def fault(request, proceed):
        response = error_response(status, code)
        response.headers |= headers or {}
        return response
    return fault


denied = error(403, "AccessDenied")
slow_down = error(503, "SlowDown")
internal_error = error(500, "InternalError")


def delay(seconds):
    def fault(request, proceed):
        time.sleep(seconds)
        return proceed()
    return fault


def reset(request, proceed):
    return Response(reset=True)


def lose_reply(request, proceed):
    proceed()
    return Response(reset=True)


def cut_body(request, proceed):
    response = proceed()
    response.cut_at = len(response.body) // 2
    return response


_MASKS = itertools.cycle(range(1, 256))


def _flipped(data):
    """Each time in another way, as damage in transit is."""
    middle = len(data) // 2
    return data and data[:middle] + bytes([data[middle] ^ next(_MASKS)]) + data[middle + 1:]


def flip_download(request, proceed):
    response = proceed()
    response.body = _flipped(response.body)
    return response


def flip_upload(request, proceed):
    request.body = _flipped(request.body)
    return proceed()


def error_inside_200(request, proceed):
    """How AWS fails a CompleteMultipartUpload after it has begun to answer."""
    declaration, rest = error_response(200, "InternalError").body.split(b"\n", 1)
    return Response(200, body=declaration + b" " * 100 + b"\n" + rest)


def unfinished_200(request, proceed):
    """A CompleteMultipartUpload that did nothing, whose body is whole as HTTP but not as XML."""
    return Response(200, body=b'<?xml version="1.0"?>\n  <CompleteMultipartUploadResult><ETag>')


class Hold:
    """Keeps requests waiting, not yet carried out, until `release`."""

    def __init__(self):
        self.held = []
        self._released = threading.Event()

    def __call__(self, request, proceed):
        self.held.append(request)
        self._released.wait()
        return proceed()

    def wait(self, count=1):
        wait_until(lambda: len(self.held) >= count, f"{count} requests to be held")

    def release(self):
        self._released.set()


class Stall(Hold):
    """Sends half of the body and then nothing. `release` hangs up."""

    def __call__(self, request, proceed):
        self.held.append(request)
        response = cut_body(request, proceed)
        response.resume = self._released
        return response
