"""Requests that kafka-python lacks. It builds each class from the layout in the JSON file of the same name.

The fields of DescribeShareGroupOffsets are named as their counterparts in OffsetFetch, so one function reads both.
"""

from kafka.protocol.api_message import ApiMessage


class DescribeShareGroupOffsetsRequest(ApiMessage, load_json=__package__):  # type: ignore[misc,call-arg]
    pass


class DescribeShareGroupOffsetsResponse(ApiMessage, load_json=__package__):  # type: ignore[misc,call-arg]
    pass


class UnregisterBrokerRequest(ApiMessage, load_json=__package__):  # type: ignore[misc,call-arg]
    pass


class UnregisterBrokerResponse(ApiMessage, load_json=__package__):  # type: ignore[misc,call-arg]
    pass
