import pytest
from hypothesis import given
from hypothesis import strategies as st

from agoranomos import envfile, userfiles
from agoranomos.errors import Problem


def values(text, shell=None):
    return {name: entry.value for name, entry in envfile.parse(text, shell or {}).items()}


@pytest.mark.parametrize(
    "line",
    ["A=4g", "A=4g\r\n", "export A=4g", "  A = 4g  ", "A: 4g", "A='4g'", 'A="4g" # why', "A=4g # why", "A=1\nA=4g"],
)
def test_every_usual_spelling_gives_the_same_value(line):
    assert values(line) == {"A": "4g"}


def test_the_shell_wins_in_references():
    assert values("A=file\nB=${A}/$$/${C:-none}", {"A": "shell"})["B"] == "shell/$/none"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("A=top$ecret", "has a $"),
        ("A= # topsecret", "has a #"),
        ("A='topsecret", "does not close"),
        ("A='top'secret", "does not close"),
        ("A=\u201ctopsecret\u201d", "curly quote"),
        ("MY NAME=topsecret", "not NAME=value"),
    ],
)
def test_a_line_that_compose_would_misread_is_refused_without_its_value(line, cause):
    with pytest.raises(Problem) as refusal:
        values(f"# note\n\n{line}\n")
    assert "line 3" in str(refusal.value)
    assert cause in str(refusal.value)
    assert "ecret" not in str(refusal.value)


def test_lines_that_end_in_cr_alone_are_not_taken_for_one_comment():
    with pytest.raises(Problem, match="CR alone"):
        values("# note\rA=1\r")


@given(st.text(), st.sampled_from(["", "B=1", "B=1\r\n", "#A=\nB=1\n", "A=old # why\nB=1\n", "A='x\ny'\nB=1"]))
def test_a_written_value_reads_back_and_the_others_stay(value, text):
    assert values(envfile.updated(text, {"A": value}, {})) == values(text) | {"A": value}


def test_updating_keeps_comments_and_commented_out_values():
    text = "export A = old # why\r\n#B=earlier\r\n#C=\r\n"
    assert envfile.updated(text, {"A": "1", "B": "2", "C": "3", "D": "4"}, {}) == (
        "export A=1 # why\r\n#B=earlier\r\nB=2\r\nC=3\r\nD=4\r\n"
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [("A=1".encode("utf-16"), "UTF-16"), ("\nA=é".encode("cp1252"), "line 2"), (b"#" * 2**21, "limit of 1 MiB")],
    ids=["utf-16", "cp1252", "huge"],
)
def test_a_file_that_cannot_be_read_gets_its_cause(tmp_path, content, cause):
    (tmp_path / ".env").write_bytes(content)
    with pytest.raises(Problem, match=cause):
        userfiles.read_text(tmp_path / ".env")


def test_a_linked_file_stays_linked_and_becomes_private(tmp_path):
    (tmp_path / "real").write_text("old")
    (tmp_path / ".env").symlink_to("real")
    userfiles.write_private(tmp_path / ".env", "new")
    assert (tmp_path / ".env").is_symlink()
    assert ((tmp_path / "real").read_text(), (tmp_path / "real").stat().st_mode & 0o777) == ("new", 0o600)
