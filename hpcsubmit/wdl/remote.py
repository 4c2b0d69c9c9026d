"""Imports by URL: fetched only when asked to go online."""

import time

TIME_LIMIT = 10


def fetch(url: str, limit: int) -> bytes:
    """Raises OSError with the reason."""
    import requests
    import urllib3

    deadline, data = time.monotonic() + TIME_LIMIT, b""
    try:
        with requests.get(url, timeout=TIME_LIMIT / 2, stream=True) as response:
            if not response.ok:
                raise OSError(f"the server answered {response.status_code}")
            while block := response.raw.read1(1 << 16, decode_content=True):
                data += block
                if len(data) > limit or time.monotonic() > deadline:
                    raise OSError("it is too large, or the server too slow")
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        raise OSError(f"the server cannot be reached ({type(error).__name__})") from None
    return data
