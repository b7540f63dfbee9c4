import pytest

from rackwise.control import settings
from rackwise.model.admin import Origin, Resource, Setting, Synonym
from rackwise.model.errors import BadInput

HOURS = Synonym("log.retention.hours", "168", Origin.DEFAULT)


def compared(key, wanted, retention=Origin.STATIC):
    chain = Synonym("log.retention.ms", "5", retention), HOURS
    described = {
        "node.id": Setting("1", Origin.STATIC, True, type="int"),
        "ssl.client.auth": Setting("none", Origin.DEFAULT, type="string"),
        "log.retention.ms": Setting("5", retention, type="long", synonyms=chain),
        "log.retention.hours": Setting("168", Origin.DEFAULT, True, type="int", synonyms=(HOURS,)),
    }
    (edit,) = settings.compare({1: {key: wanted}}, {Resource("broker", "1"): described})
    return edit


def test_only_a_dynamic_synonym_hides_a_key():
    assert compared("log.retention.hours", "1", Origin.DYNAMIC_DEFAULT).hidden_by == "log.retention.ms"
    assert compared("log.retention.hours", "1").effect == "restart"


def test_a_setting_for_one_listener_is_known_by_its_ending():
    assert compared("listener.name.inside.ssl.client.auth", "required").effect == "restart"
    with pytest.raises(BadInput, match="know no setting"):
        compared("listener.name.inside.ssl.client.aut", "required")


def test_one_brokers_id_is_not_given_to_another():
    assert compared("node.id", " 01").effect == "unchanged"
    with pytest.raises(BadInput, match="each node's own"):
        compared("node.id", "2")
