"""Static files that are compressed and cached for good, with no `collectstatic` step.

A file's address carries a hash of its content, so an upgrade changes the address.
"""

import hashlib
from functools import cache
from pathlib import Path
from typing import Any

from django.conf import settings
from django.contrib.staticfiles import finders
from django.contrib.staticfiles.storage import StaticFilesStorage
from django.http import HttpRequest
from django.middleware.gzip import GZipMiddleware
from whitenoise.middleware import WhiteNoiseMiddleware


@cache
def _version(name: str) -> str:
    path = finders.find(name)
    if not path or not Path(path).is_file():
        return ""
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()[:12]


class Storage(StaticFilesStorage):
    def url(self, name: str | None) -> str:
        version = _version(name) if name and not settings.DEBUG else ""
        return super().url(name) + (f"?v={version}" if version else "")


class Middleware(WhiteNoiseMiddleware):
    def serve(self, static_file: Any, request: HttpRequest) -> Any:
        response = super().serve(static_file, request)
        # During an upgrade, a server of the old version may be asked for the new file.
        is_current = request.GET.get("v") == _version(request.path.removeprefix(self.static_prefix))
        response["Cache-Control"] = "max-age=31536000, immutable" if is_current else "no-cache"
        if response.status_code == 200 and request.method == "GET":
            return GZipMiddleware(self.get_response).process_response(request, response)
        return response
