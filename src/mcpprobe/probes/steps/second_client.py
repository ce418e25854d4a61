"""The session of a client with capabilities, which several probes use one after another.

A run that calls tools needs exactly the capabilities of `capable`. Any other run opens the session
as hosts open theirs, so that their requests need no session or process of their own.
"""

from mcpprobe.probes.kit.connection import Connection
from mcpprobe.probes.steps.calls import capable, every_capability
from mcpprobe.probes.steps.host_wording import as_one, hosts_of, merged, worded


async def like_hosts(server: Connection) -> Connection | None:
    """It may not be open yet, or may have been refused."""
    if server.modern or server.traits.runs_tools or not (hosts := await hosts_of(server)):
        return None
    host = as_one(hosts)
    capabilities = merged(every_capability(server.revision), host["capabilities"])
    opening = merged(host["requests"][0], {"params": {"capabilities": capabilities}})
    return server.declaring(capabilities, worded(server, opening))


async def second_client(server: Connection) -> Connection:
    shared = await like_hosts(server)
    return shared if shared and shared.is_connected else capable(server)
