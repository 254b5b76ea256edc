"""A stand-in DCS: a stock asyncua server in a process of its own, to be frozen and killed.

    with Dcs(tmp_path) as dcs:      # dcs.url; nodes ns=2;s=NAME for each name in VALUES
        dcs.set("FIC101.PV", 510.0)

A secure one takes only SignAndEncrypt, and only USER with PASSWORD.
"""

import asyncio
import json
import logging
import signal
import subprocess
import sys
from pathlib import Path

from tests.support import ROOT, free_port

NAMESPACE = "urn:example:dcs"
USER, PASSWORD = "gradecast", "p@ss#wörd"
VALUES = {"FIC101.PV": 480.0, "LIC102.PV": 35, "PUMP.RUNNING": True, "MODE": "AUTO"}


class Dcs:
    def __init__(self, folder, secure=False):
        self.url = f"opc.tcp://127.0.0.1:{free_port()}"
        self._command = [sys.executable, "-m", __name__, self.url, str(folder), str(int(secure))]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen(self._command, cwd=ROOT, text=True, **pipes)
        assert self._process.stdout.readline() == "done\n"

    def kill(self):
        if self._process.returncode is None:
            self._process.kill()
            self._process.communicate()

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def set(self, name, value, status="Good"):
        """Write a node, creating it if need be."""
        self._tell("set", name, value, status)

    def set_and_lose_the_message(self, name, value):
        self._tell("lose", name, value)

    def set_state(self, state):
        self._tell("state", state)

    def forget_subscriptions(self):
        """Drop them without a word, while reads go on working."""
        self._tell("forget")

    def _tell(self, *order):
        print(json.dumps(order), file=self._process.stdin, flush=True)
        assert self._process.stdout.readline() == "done\n"


async def _serve(url, folder, secure):
    from asyncua import Server, ua
    from asyncua.crypto.permission_rules import User, UserRole

    from app.core.certificates import own_certificate

    class Users:
        def get_user(self, _server, username=None, password=None, certificate=None):
            return User(UserRole.User) if (username, password) == (USER, PASSWORD) else None

    logging.disable()
    server = Server(user_manager=Users() if secure else None)
    await server.init()
    server.set_endpoint(url)
    server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
    if secure:
        own = own_certificate(folder)
        server.iserver.certificate, server.iserver.private_key = own.certificate, own.key
        server.set_security_policy([ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt])
    index = await server.register_namespace(NAMESPACE)

    async def set_value(name, value, status="Good"):
        node = ua.NodeId(name, index)
        if node not in server.iserver.aspace:
            await server.nodes.objects.add_variable(node, name, value)
        code = ua.StatusCode(getattr(ua.StatusCodes, status))
        await server.write_attribute_value(node, ua.DataValue(ua.Variant(value), code))

    async def set_state(state):
        await server.nodes.server_state.write_value(ua.ServerState[state], ua.VariantType.Int32)

    async def forget():
        service = server.iserver.subscription_service
        await service.delete_subscriptions(list(service.subscriptions))

    async def lose(name, value):
        await set_value(name, value)
        for subscription in server.iserver.subscription_service.subscriptions.values():
            subscription._pop_publish_result()

    orders = {"lose": lose, "set": set_value, "state": set_state, "forget": forget}
    for name, value in VALUES.items():
        await set_value(name, value)
    await server.start()
    print("done", flush=True)
    while line := await asyncio.to_thread(sys.stdin.readline):
        order, *arguments = json.loads(line)
        await orders[order](*arguments)
        print("done", flush=True)


if __name__ == "__main__":
    asyncio.run(_serve(sys.argv[1], Path(sys.argv[2]), sys.argv[3] == "1"))
