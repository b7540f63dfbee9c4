"""Whether a broker is recovering its logs, from the Prometheus JMX exporter or from Strimzi's agent."""

import json
import re
from http.client import HTTPException
from urllib.parse import quote
from urllib.request import ProxyHandler, build_opener

from rackwise.drivers.places import Places
from rackwise.model.errors import BadInput
from rackwise.model.nodes import Recovery

RECOVERING = 2  # Kafka's BrokerState
TIMEOUT_SECONDS = 5
LARGEST_ANSWER = 256 * 2**20
_SAMPLE = re.compile(r"^([a-z_:][\w:]*)(\{.*\})?\s+([-+\d.e]+)", re.IGNORECASE | re.MULTILINE)


class StateUrl:
    def __init__(self, template: str, places: Places) -> None:
        if not template.startswith(("http://", "https://")):
            raise BadInput("--state-url must start with http:// or https://, as in 'http://{host}:9404/metrics'.")
        self._template, self._places = template, places

    def url(self, node: int) -> str:
        def value(match: re.Match[str]) -> str:
            text = self._places.value(node, match[1])
            return f"[{text}]" if re.fullmatch(r"[0-9a-f]*:[0-9a-f:]+", text) else quote(text, safe="")

        return re.sub(r"\{(id|host|rack)\}", value, self._template)

    def read(self, node: int) -> str | None:
        try:
            with build_opener(ProxyHandler({})).open(self.url(node), timeout=TIMEOUT_SECONDS) as response:
                return str(response.read(LARGEST_ANSWER).decode(errors="replace"))
        except (OSError, HTTPException, ValueError, BadInput):
            return None

    def recovery(self, node: int) -> Recovery | None:
        """None also when there is no answer, as from a broker that is down."""
        return parse_state(self.read(node) or "")[1]


def parse_state(text: str) -> tuple[int | None, Recovery | None]:
    """The exporter's rules decide where a bean's name goes, so it is looked for in both names and labels."""
    if text.lstrip().startswith("{"):
        return _from_agent(text)
    totals: dict[str, int] = {}
    for name, labels, value in _SAMPLE.findall(text):
        plain = (name + labels).lower().replace("_", "")
        for bean in ("brokerstate", "remaininglogstorecover", "remainingsegmentstorecover"):
            if bean in plain and re.fullmatch(r"\d{1,15}(\.\d*)?(e\+?\d)?", value, re.IGNORECASE):
                totals[bean] = totals.get(bean, 0) + int(float(value))
    state, left = totals.get("brokerstate"), (totals.get(f"remaining{what}torecover") for what in ("logs", "segments"))
    recovery = Recovery(*left)
    return state, recovery if state == RECOVERING or recovery.logs else None


def _from_agent(text: str) -> tuple[int | None, Recovery | None]:
    try:
        answer = json.loads(text)
        state, left = int(answer["brokerState"]), answer.get("recovery") or answer.get("recoveryState") or {}
        amounts = [left.get(f"remaining{what}ToRecover") for what in ("Logs", "Segments")]
        return state, Recovery(*(n if n is None else int(n) for n in amounts)) if state == RECOVERING else None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, OverflowError):
        return None, None
