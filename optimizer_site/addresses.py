"""The addresses of the database and the broker, which hold passwords."""

from urllib.parse import urlsplit

SCHEMES = {
    "DATABASE_URL": ("postgresql", "postgres"),
    "CELERY_BROKER_URL": ("redis", "rediss", "redis+socket"),
}


def check_address(name: str, url: str) -> list[str]:
    """What is wrong with a deployment's address. A library's own error would quote it."""
    if not url:
        return [f"{name} is not set."]
    try:
        parts = urlsplit(url)
        _ = parts.port  # a sign in the password can make a port of its first part
    except ValueError:
        return [f"{name} cannot be read. Percent-encode the signs in its password."]
    if parts.scheme not in SCHEMES[name]:
        return [f"{name} must start with {SCHEMES[name][0]}://."]
    return []
