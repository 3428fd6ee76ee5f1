"""gRPC says little of why a TLS connection failed. This finds out, by handshakes of its own."""

import contextlib
import os
import socket
import ssl

FilePath = str | os.PathLike[str]


def _show_to_itself(cert: FilePath, key: FilePath) -> None:
    """A daemon hangs up on a bad client certificate without a word, so this plays the daemon."""
    pipes = ssl.MemoryBIO(), ssl.MemoryBIO()
    sides = []
    for serves in (False, True):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if serves else ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.verify_mode = ssl.CERT_REQUIRED if serves else ssl.CERT_NONE
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        context.load_cert_chain(cert, key, password="")
        context.load_verify_locations(cert)
        sides.append(context.wrap_bio(pipes[serves], pipes[not serves], server_side=serves))
    for side in sides * 3:
        with contextlib.suppress(ssl.SSLWantReadError):
            side.do_handshake()


def certificate_fault(
    address: str, ca: FilePath | None, cert: FilePath | None, key: FilePath | None
) -> str:
    """Empty if it finds none."""
    whose = f"{cert}"
    try:
        if cert is not None and key is not None:
            _show_to_itself(cert, key)
        whose = "its certificate"
        host, _, port = address.rpartition(":")
        if not address.startswith("unix:"):
            context = ssl.create_default_context(cafile=None if ca is None else os.fspath(ca))
            with socket.create_connection((host.strip("[]"), int(port)), timeout=2) as link:
                context.wrap_socket(link, server_hostname=host.strip("[]")).close()
    except ssl.SSLCertVerificationError as error:
        return f"{whose} is refused: {error.verify_message}; "
    except OSError:
        pass
    return ""
