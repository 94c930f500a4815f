"""Who may use the server: the API keys, and the rules that keep other sites' pages out."""

import hashlib
import hmac
import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers

from .errors import ApiError


def _host_of(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _cannot_be_rebound(host: str) -> bool:
    """Any other name's owner can point it at 127.0.0.1, and so make this server look like their own site."""
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return True


@dataclass(frozen=True)
class Access:
    api_keys: Sequence[str]
    origins: Sequence[str]  # whose pages may call the server; "*" is any
    loopback_only: bool

    def check(self, method: str, path: str, headers: Headers) -> str:
        """Returns who is calling: a digest of their key, or "" where none is needed."""
        if method in ("GET", "HEAD") and (path in ("/", "/health") or path.startswith("/static/")):
            return ""
        if "*" not in self.origins:
            self._check_site(headers)
        if not self.api_keys:
            return ""
        scheme, _, text = headers.get("authorization", "").partition(" ")
        for offered in (text if scheme.lower() == "bearer" else "", headers.get("x-api-key", "")):
            given = offered.strip().encode("latin-1")
            if sum(hmac.compare_digest(given, key.encode()) for key in self.api_keys):
                return hashlib.sha256(given).hexdigest()
        message = (
            "The API key is missing or wrong. Send the server's as 'Authorization: Bearer KEY' or 'x-api-key: KEY'."
        )
        raise ApiError(401, message, code="invalid_api_key")

    def _check_site(self, headers: Headers) -> None:
        host, origin = headers.get("host", "localhost"), headers.get("origin")
        is_own = origin in (f"http://{host}", f"https://{host}") or headers.get("sec-fetch-site") == "same-origin"
        if origin is not None and not is_own and origin not in self.origins:
            raise ApiError(403, "Pages of other sites may not use this server. List the site in --allowed-origins.")
        name = _host_of(f"//{host}")
        is_known = _cannot_be_rebound(name) or name in map(_host_of, self.origins)
        if self.loopback_only and not self.api_keys and not is_known:
            message = "The server answers only as localhost. Behind a proxy, give it --api-key or --allowed-origins."
            raise ApiError(403, message)
