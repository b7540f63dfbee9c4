from rackwise.report import terminal


def test_text_from_a_cluster_cannot_drive_the_terminal(capsys):
    terminal.show(["rack \x1b[2J\r"])
    terminal.note("topic \x9b0m")
    assert capsys.readouterr() == ("rack \\x1b[2J\\x0d\n", "topic \\x9b0m\n")


def test_wrapping_keeps_flags_and_names_whole():
    lines = terminal.wrap("word " * 14 + "--allow-fewer-racks " + "x" * 90, hang="  ")
    assert lines == [("word " * 14).strip(), "  --allow-fewer-racks", "  " + "x" * 90]


def test_columns_line_up_without_trailing_space():
    assert terminal.columns([["id", "rack"], ["100", "a"]], "><") == [" id  rack", "100  a"]


def test_a_bar_never_overflows():
    assert [terminal.bar(value, 10, 4) for value in (0, 5, 30)] == ["", "##", "####"]
    assert terminal.bar(0, 0, 4) == ""
