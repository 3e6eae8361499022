"""While the database is away, requests are answered with 503, which tells clients to come back."""

import logging

from django.db import DatabaseError, InterfaceError, OperationalError, connection
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.utils.deprecation import MiddlewareMixin

logger = logging.getLogger(__name__)

RETRY_AFTER_SECONDS = 2
STALLED = "25P03"  # PostgreSQL's code for a session that it ended in an idle transaction


def is_outage(error: Exception) -> bool:
    if not isinstance(error, DatabaseError | InterfaceError):
        return False
    if connection.vendor == "sqlite":  # its OperationalError covers mistakes in a query too
        return getattr(error.__cause__, "sqlite_errorname", "").startswith("SQLITE_BUSY")
    is_stalled = getattr(error.__cause__, "sqlstate", None) == STALLED
    return is_stalled or isinstance(error, OperationalError | InterfaceError)


class Middleware(MiddlewareMixin):
    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not is_outage(error):
            return None
        logger.warning("The database is busy or away: %s", type(error.__cause__ or error).__name__)
        if request.get_preferred_type(["application/json", "text/html"]) == "text/html":
            response = HttpResponse(render_to_string("503.html"))  # with no user to look up
        else:
            response = JsonResponse({"detail": "The database is busy or away. Try again."})
        response.status_code, response["Retry-After"] = 503, RETRY_AFTER_SECONDS
        return response
