import pytest

from rackwise.formats.values import (
    parse_duration,
    parse_ids,
    parse_percent,
    parse_racks,
    parse_rate,
    parse_setting,
    parse_size,
)

SPELLINGS = [
    (parse_ids, (1, 2, 3, 7), ["1-3,7", "7, 1 - 3,", "[1, 2, 3, 7]", "1 2 3\n7", "1..3,7,2", "1\N{EN DASH}3,7"]),
    (parse_size, 50_000_000, ["50MB", "50 mb", "50M", "0.05GB", "5e7", "50_000_000", "50,000,000 bytes"]),
    (parse_size, 1_610_612_736, ["1.5GiB", "1.5Gi", "1536 MiB"]),
    (parse_size, 4_100_000, ["4.1MB"]),
    (parse_rate, 50_000_000, ["50MB", "50MB/s", "50 MB/sec"]),
    (parse_duration, 90, ["90", "90s", "90 Seconds", "1.5m", "1m30s", "1 min 30 sec", "90000ms", "PT1M30S"]),
    (parse_duration, 129_600, ["1.5d", "36h", "P1DT12H"]),
    (parse_percent, 2.5, ["2.5", "2.5%", " 2.5 % "]),
    (parse_racks, {1: "a", 2: "a", 3: "eu-1"}, ["1-2=a,3=eu-1", "1,2=a, 3 = eu-1,", "1-2=a 3=eu-1", "1=a;2=a;3=eu-1"]),
    (parse_racks, {1: "1", 2: "2", 3: "2"}, ["1=1,2,3=2"]),
    (parse_setting, ("a", "b=c"), ["a=b=c", " a =b=c"]),
]
MISTAKES = [
    (
        parse_ids,
        "not a list of ids",
        ["", ",", "-1", "1-", "1.5", "one", "1-2-3", "\N{ARABIC-INDIC DIGIT ONE}", "1 -3"],
    ),
    (parse_ids, "write 1-4", ["4-1"]),
    (parse_ids, "more than 100,000 ids", ["1-1000000000"]),
    (parse_ids, "largest that Kafka allows", ["2147483648", "1-" + "9" * 25]),
    (parse_size, "not a size", ["", "nan", "inf", "-1", "1.2.3", "1,5GB", "1,500GB", "50Mbit", "5iB", "MB", "5MB/s"]),
    (parse_size, "largest size", ["1e30"]),
    (parse_size, "add a unit", ["1.5"]),
    (parse_duration, "not a duration", ["", "nan", "-5s", "1h30", "5 months", "P1M", "P", "1:30", "1.2.3s", "s"]),
    (parse_duration, "longer than 366 days", ["367d"]),
    (parse_percent, "from 0 to 100", ["", "nan", "inf", "-1", "101", "2,5"]),
    (parse_racks, "not a list of", ["", "a", "1=", "=a", "a=1-3", "1=a,2", "1=a=b", "1-3:a"]),
    (parse_racks, "broker 3 is put in two racks", ["1-3=a,3-4=b"]),
    (parse_setting, "^it is not of the form key=value$", ["hunter2", "=hunter2"]),
]


@pytest.mark.parametrize(("parse", "value", "texts"), SPELLINGS)
def test_the_usual_spellings_mean_the_same(parse, value, texts):
    assert {text: parse(text) for text in texts} == dict.fromkeys(texts, value)


@pytest.mark.parametrize(("parse", "said", "text"), [(p, said, t) for p, said, texts in MISTAKES for t in texts])
def test_a_mistake_gets_a_sentence(parse, said, text):
    with pytest.raises(ValueError, match=said):
        parse(text)
