"""A process of the fleet. It takes as many turns at once as each line of its input says."""

import asyncio
import sys

from agent.cluster import Cluster
from agent.config import load_config
from model_layer import Gateway, Message, Registry, Request


async def main():
    config = load_config()
    cluster = await Cluster.join(config)
    registry = Registry(config.endpoints, limits=cluster.limits)
    gateway = Gateway(config.project().policy, registry, health=cluster.health)
    await gateway.warm()
    print("ready", "redis" in sys.modules, flush=True)
    while line := await asyncio.to_thread(sys.stdin.readline):
        turns = (gateway.complete(Request([Message.user("Hello")])) for _ in range(int(line)))
        print(*(reply.model for reply in await asyncio.gather(*turns)), flush=True)


asyncio.run(main())
