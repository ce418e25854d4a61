from support.surface import PINNED, surface


def test_the_public_surface_is_as_pinned():
    pinned, present = set(PINNED.read_text("utf-8").splitlines()), set(surface())
    assert sorted(pinned - present) == [], "users' programs rely on these"
    assert sorted(present - pinned) == [], "if these are meant to be public, run `make generated`"
