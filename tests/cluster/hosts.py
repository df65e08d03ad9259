"""Network namespaces that stand in for hosts. Their switch has its own, so ours is untouched."""

import os
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

from mpidooco.processes.launch import find_mpiexec, local_environment

#: It takes the place of ssh.
AGENT = """#!/bin/sh
while [ "${{1#-}}" != "$1" ]; do shift; done
host=host${{1##*.}}
shift
exec ip netns exec {prefix}$host unshare --uts sh -c 'hostname "$0" && exec sh -c "$1"' "$host" "$*"
"""


def ip(line):
    subprocess.run(["ip", *line.split()], check=True)


def is_open_mpi():
    return Path(find_mpiexec()).with_name("ompi_info").exists()


class Hosts:
    """host1, host2... at 10.77.0.1, 10.77.0.2..."""

    def __init__(self, count, scratch):
        self.numbers, self.prefix, self.agent = (
            range(1, count + 1),
            f"mpidooco{os.getpid()}-",
            scratch / "agent",
        )
        self.agent.write_text(AGENT.format(prefix=self.prefix))
        self.agent.chmod(0o755)
        self.environment = local_environment(count) | {"OMPI_MCA_btl": "self,tcp", "UCX_TLS": "tcp,self"}

    def ip(self, name, line):
        ip(f"-n {self.prefix}{name} {line}")

    def inside(self, number):
        return ["ip", "netns", "exec", f"{self.prefix}host{number}"]

    def mpiexec(self):
        """The start of a command that puts one rank on each host."""
        addresses = ",".join(f"10.77.0.{k}:1" for k in self.numbers)
        if is_open_mpi():
            options = ["--prtemca", "plm_ssh_agent", self.agent, "--host", addresses, "--map-by", "node"]
        else:
            options = [
                "-launcher",
                "rsh",
                "-launcher-exec",
                self.agent,
                "-iface",
                "eth0",
                "-hosts",
                addresses,
            ]
        named = ["unshare", "--uts", "sh", "-c", 'hostname host1 && exec "$@"', "sh"]
        return [*self.inside(1), *named, find_mpiexec(), *options, "-n", str(len(self.numbers))]

    def packets_sent(self, number):
        counter = "/sys/class/net/eth0/statistics/tx_packets"
        return int(subprocess.check_output([*self.inside(number), "cat", counter]))

    @contextmanager
    def cut(self, a, b):
        """Packets between two hosts vanish: each sends them to a hardware address that nobody has."""
        for here, there in (a, b), (b, a):
            self.ip(f"host{here}", f"neighbour replace 10.77.0.{there} lladdr 02:00:00:00:00:99 dev eth0")
        yield
        for here, there in (a, b), (b, a):
            self.ip(f"host{here}", f"neighbour delete 10.77.0.{there} dev eth0")

    @contextmanager
    def unplugged(self, number):
        self.ip("switch", f"link set port{number} nomaster")
        yield
        self.ip("switch", f"link set port{number} master bridge0")


@contextmanager
def namespaces(count, scratch):
    hosts = Hosts(count, scratch)
    with ExitStack() as stack:
        for name in ("switch", *(f"host{k}" for k in hosts.numbers)):
            ip(f"netns add {hosts.prefix}{name}")
            stack.callback(ip, f"netns delete {hosts.prefix}{name}")
        hosts.ip("switch", "link add bridge0 up type bridge")
        for k in hosts.numbers:
            hosts.ip("switch", f"link add port{k} type veth peer name eth0 netns {hosts.prefix}host{k}")
            hosts.ip("switch", f"link set port{k} master bridge0 up")
            for line in f"address add 10.77.0.{k}/24 dev eth0", "link set eth0 up", "link set lo up":
                hosts.ip(f"host{k}", line)
        yield hosts
