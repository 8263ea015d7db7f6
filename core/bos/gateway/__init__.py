"""The gateway: actors that stay up, and the HTTP API, WebSocket and channels that reach them."""

from bos.gateway.asgi import Gateway
from bos.gateway.cluster.jobs import cancel_message
from bos.gateway.endpoints import Call, Endpoint, event_stream
from bos.gateway.hub import Frame, Subscription
from bos.gateway.messages import Refusal, Ticket
from bos.gateway.runtime import Runtime

__all__ = [
    "Call",
    "Endpoint",
    "Frame",
    "Gateway",
    "Refusal",
    "Runtime",
    "Subscription",
    "Ticket",
    "cancel_message",
    "event_stream",
]
