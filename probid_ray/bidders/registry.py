"""The trainable methods. A new one is a `Method` subclass and a line here."""

import importlib
from typing import TYPE_CHECKING

from probid_ray.errors import InputError

if TYPE_CHECKING:
    from probid_ray.bidders.nn.method import Method

METHODS = {
    "pro-bid": "probid_ray.bidders.pro_bid.model:ProBid",
    "pro-bid-replay": "probid_ray.bidders.pro_bid.replay:ProBidReplay",
    "bert-bidrl": "probid_ray.bidders.bert_bidrl.model:BertBidRl",
    "reinforce": "probid_ray.bidders.reinforce:Reinforce",
    "bc": "probid_ray.bidders.bc:BehaviourCloning",
    "bcq": "probid_ray.bidders.bcq:Bcq",
    "cql": "probid_ray.bidders.cql:Cql",
    "iql": "probid_ray.bidders.iql:Iql",
    "td3-bc": "probid_ray.bidders.td3_bc:Td3Bc",
    "cdt": "probid_ray.bidders.cdt:ConstrainedTransformer",
    "diffbid": "probid_ray.bidders.diffbid:DiffBid",
    "gas": "probid_ray.bidders.gas:Gas",
    "gave": "probid_ray.bidders.gave:Gave",
    "dt": "probid_ray.bidders.dt:DecisionTransformer",
    "dt-cap": "probid_ray.bidders.dt:CapAwareTransformer",
}


def method_named(name: str) -> "type[Method]":
    if name not in METHODS:
        raise InputError(f"There is no method {name}. Choose from: {', '.join(METHODS)}.")
    module, _, attribute = METHODS[name].partition(":")
    return getattr(importlib.import_module(module), attribute)
