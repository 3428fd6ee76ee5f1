"""Addresses, timeouts, TLS and tokens."""

import os
import signal
import socket
import subprocess
import sys

import pytest
from reference import noise

import hone

TOKENS = {"query": "q" * 32, "execute": "e" * 32}


def test_the_address_comes_from_the_environment(daemon, monkeypatch):
    monkeypatch.setenv("HONE_SERVER", daemon.address.replace("unix:", "unix://"))
    with hone.connect() as client:
        assert client.devices()[0].id == "cpu"
    monkeypatch.delenv("HONE_SERVER")
    with hone.connect() as client:
        assert "127.0.0.1:7711" in repr(client)


@pytest.mark.parametrize(
    "address", ["localhost", "http://localhost:1", "unix:", "a:65536", "::1:7"]
)
def test_a_malformed_address_is_refused(address):
    with pytest.raises(hone.InvalidArgumentError, match="HOST:PORT"):
        hone.connect(address)


def test_a_local_address_ignores_the_proxy(start):
    program = f"import hone; hone.connect({start(listen='127.0.0.1:0').address!r}).devices()"
    # Bound, and never listening.
    with socket.socket() as proxy:
        proxy.bind(("127.0.0.1", 0))
        environment = {"grpc_proxy": f"http://127.0.0.1:{proxy.getsockname()[1]}"}
        subprocess.run([sys.executable, "-c", program], env=environment, check=True, timeout=60)


def test_a_timeout_covers_calls_and_the_opening_of_a_session(start):
    daemon = start()
    os.kill(daemon.process.pid, signal.SIGSTOP)
    with hone.connect(daemon.address, timeout=0.1) as client:
        for call in (client.softmax, client.upload):
            with pytest.raises(hone.DeadlineExceededError, match="0.1 s"):
                call(noise(3))


def test_a_forked_process_is_told_why_its_calls_fail(start, monkeypatch):
    daemon = start()
    with hone.connect(daemon.address) as client:
        client.devices()
    # A real fork would now and then hang inside gRPC.
    monkeypatch.setattr(os, "getpid", os.getppid)
    with pytest.warns(RuntimeWarning, match="this process was forked"):
        client = hone.connect(daemon.address + "-gone", timeout=30)
    with (
        pytest.warns(RuntimeWarning, match="this process was forked"),
        pytest.raises(hone.Error, match="is unavailable: this process was forked"),
    ):
        client.devices()


@pytest.mark.parametrize(
    "call, words",
    [
        (lambda c: c.tune("softmax", shape=[4], trials=0), "^trials is 0"),
        (lambda c: c.cache.prune(older_than=-1), "^older_than is -1"),
        (lambda c: c.matmul(noise(3, 4), noise(5, 4)), r"Did you mean transpose_b\?"),
        (lambda c: c.cache.show("softmax", shape=[4]), "no entry for softmax --shape 4"),
    ],
)
def test_errors_name_keywords_as_python_spells_them(start, call, words):
    with hone.connect(start().address) as client, pytest.raises(hone.Error, match=words):
        call(client)


@pytest.fixture
def files(tmp_path):
    """Token files, and a certificate that is its own authority and suits both sides."""
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=hone"
    request += " -addext subjectAltName=IP:127.0.0.1 -keyout key -out cert"
    subprocess.run(["openssl", *request.split()], cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "tokens").write_text("".join(f"{role} {t}\n" for role, t in TOKENS.items()))
    for role, token in TOKENS.items():
        (tmp_path / role).write_bytes(f"\ufeff# Mine.\r\n{token}\r\n".encode())
    return tmp_path


def test_tls_with_tokens(start, files):
    options = "--tls-cert", files / "cert", "--tls-key", files / "key"
    address = start(*options, "--token-file", files / "tokens", listen="127.0.0.1:0").address
    for token, code in ((None, "UNAUTHENTICATED"), (files / "query", "PERMISSION_DENIED")):
        with hone.connect(address, tls_ca=files / "cert", token_file=token) as client:
            for call in (client.softmax, client.upload):
                with pytest.raises(hone.Error) as raised:
                    call(noise(3))
                assert raised.value.code == code
    with hone.connect(address, tls_ca=files / "cert", token_file=files / "execute") as client:
        assert client.upload([1, 2]).download().tolist() == [1, 2]


def test_tls_with_a_client_certificate(start, files):
    cert, key = files / "cert", files / "key"
    options = "--tls-cert", cert, "--tls-key", key, "--tls-client-ca", cert
    address = start(*options, listen="127.0.0.1:0").address
    with hone.connect(address, tls_ca=cert, tls_cert=cert, tls_key=key) as client:
        assert client.devices()
    with hone.connect(address, tls_ca=cert) as client, pytest.raises(hone.UnavailableError):
        client.devices()


def test_an_expired_certificate_is_named(start, files):
    cert, old, key = files / "cert", files / "old", files / "key"
    subprocess.run(["openssl", "x509", "-in", cert, "-key", key, "-days", "0", "-out", old])
    address = start("--tls-cert", old, "--tls-key", key, listen="127.0.0.1:0").address
    with hone.connect(address, tls_ca=old) as client:
        with pytest.raises(hone.UnavailableError, match="its certificate is refused: .* expired"):
            client.devices()
    options = "--tls-cert", cert, "--tls-key", key, "--tls-client-ca", cert
    address = start(*options, listen="127.0.0.1:0").address
    with hone.connect(address, tls_ca=cert, tls_cert=old, tls_key=key) as client:
        with pytest.raises(hone.UnavailableError, match="old is refused: .* expired"):
            client.devices()


@pytest.mark.parametrize(
    "keywords, words",
    [
        ({"tls_cert": "cert"}, "go together"),
        ({"tls_ca": "absent"}, "cannot read .*absent"),
        ({"tls_ca": "tokens"}, "tokens is not a PEM"),
        ({"token_file": "tokens", "tls_ca": "cert"}, "one token"),
        ({"token_file": "query"}, "in the clear"),
    ],
)
def test_bad_credentials_are_refused_before_dialling(files, keywords, words):
    with pytest.raises(hone.InvalidArgumentError, match=words):
        hone.connect("hone.invalid:1", **{name: files / file for name, file in keywords.items()})
