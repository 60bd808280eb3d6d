"""The three forms of an nvFuser version."""

import pytest

from fuseir.releases.versions import commit_of, is_build_name, is_label, number_of, version_key


@pytest.mark.parametrize(
    ("text", "number", "commit", "label", "build"),
    [
        ("0.2.26", "0.2.26", None, True, False),
        ("0.2.26+gitbd2c81d", "0.2.26", "bd2c81d", True, False),
        (f"0.2.26+git{'a' * 40}", "0.2.26", "a" * 40, True, False),
        (f"0.2.26+git{'a' * 41}", "0.2.26", "a" * 41, False, False),
        ("0.2.26+gitbd2c81", "0.2.26", "bd2c81", False, False),
        ("0.2.26+gitUnknown", "0.2.26", None, False, False),
        ("0.2.26.dev20250215", "0.2.26", None, False, True),
        ("0.2.26.dev20250230", "0.2.26", None, False, False),
        ("0.2.26.dev20250215+gitbd2c81d", "0.2.26", "bd2c81d", False, False),
        ("0.2.26\n", "0.2.26", None, False, False),
        ("0.2", None, None, False, False),
        ("", None, None, False, False),
    ],
)
def test_the_parts_of_a_version(text, number, commit, label, build):
    assert (number_of(text), commit_of(text), is_label(text), is_build_name(text)) == (number, commit, label, build)


def test_versions_sort_by_number():
    assert version_key("0.2.9") < version_key("0.2.10") and version_key("3.9") < version_key("3.10")
    assert version_key("0.2.26.dev20250215") == version_key("0.2.26+gitbd2c81d") == (0, 2, 26)
