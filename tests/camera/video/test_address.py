from urllib.parse import quote, unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from camera.video.address import AddressError, parse_address

passwords = st.text("aZ9@#/?:&= é\\[]", min_size=1).map("Secret{}x".format)


def login_of(address):
    parts = urlsplit(address.target)
    return unquote(parts.username), unquote(parts.password), parts.hostname, parts.port, parts.path


@given(passwords)
def test_a_password_is_the_same_typed_encoded_or_given_apart(password):
    for address in (
        parse_address(f"rtsp://cam:{password}@cell3:554/main"),
        parse_address(f"rtsp://cam:{quote(password, safe='')}@cell3:554/main"),
        parse_address("rtsp://cell3:554/main", "cam", password),
        parse_address("rtsp://cam@cell3:554/main", None, password),
    ):
        assert login_of(address) == ("cam", password, "cell3", 554, "/main")
        assert str(address) == "rtsp://cell3:554"
        assert "Secret" not in repr(address)


def test_a_password_given_apart_is_not_decoded():
    assert login_of(parse_address("rtsp://cell3/main", "cam", "100%41"))[1] == "100%41"


@pytest.mark.parametrize(
    "source",
    [
        "rtsp://cell3/user=admin&password=Secret&channel=1",
        "rtsp://cell3?password=Secret",
        "rtsp://admin:554/Secret@cell3/main",
    ],
)
def test_a_password_elsewhere_in_the_url_is_not_shown(source):
    assert str(parse_address(source)) == "rtsp://cell3"


@pytest.mark.parametrize(
    "source",
    [
        "http://cam:Secret@cell3/video",
        "rtsp:/cam:Secret@cell3/main",
        "rtsp//cam:Secret@cell3/main",
        "cam:Secret@cell3/main",
        "rtsp://cam:Secret/main",
        "rtsp://cam:Secret@/main",
        "rtsp://cam:Secret@cell3:99999/main",
        "rtsp://:Secret@cell3/main",
        "",
    ],
)
def test_a_mistyped_source_is_refused_without_being_repeated(source):
    with pytest.raises(AddressError) as refusal:
        parse_address(source)
    assert "Secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("source", "kind", "target"),
    [
        (" RTSP://cell3/main ", "stream", "rtsp://cell3/main"),
        ("rtsp://[::1]:8554/a?b=1", "stream", "rtsp://[::1]:8554/a?b=1"),
        ("rtsp://cell3/stream@2", "stream", "rtsp://cell3/stream@2"),
        ("0", "device", "0"),
        ("/dev/video2", "device", "/dev/video2"),
        ("clips/froth 1.mp4", "file", "clips/froth 1.mp4"),
    ],
)
def test_kinds_of_source(source, kind, target):
    address = parse_address(source)
    assert (address.kind, address.target) == (kind, target)
