"""One rank of a service. Nothing in its loop waits for another rank."""

import gc
import math
import select
import sys
import time
from contextlib import ExitStack
from typing import NamedTuple

import msgspec
import numpy as np
from threadpoolctl import threadpool_limits

from mpidooco.errors import InputError, RunError
from mpidooco.network.mixing import make_network, stated_learners
from mpidooco.parallel.library import NO_SURVIVORS, load_mpi, survives_deaths
from mpidooco.parallel.world import World
from mpidooco.processes import parent_link, signals
from mpidooco.runtime.engine import by_host
from mpidooco.runtime.experiment import NETWORK_FILE
from mpidooco.runtime.records.gossip import Survivors
from mpidooco.runtime.records.model import warm_up
from mpidooco.serving import status
from mpidooco.serving.plan import Plan
from mpidooco.serving.site import Site
from mpidooco.storage.origin import record_start

_STATUS_SECONDS, _IDLE_STATUS_SECONDS = 1.0, 5.0
_LONGEST_WAIT = 0.1  # for a signal to be seen
_POLL_SECONDS = 0.0002, 0.02  # of a followed file: when it has just grown, and when it has long been still


class Ending(NamedTuple):
    stopped: bool
    error: Exception | None
    clean: bool  # MPI can be ended in the usual way


def serve(plan: Plan, world: World) -> Ending:
    """Call it on every rank. A refusal at the start is raised on all, and a later fault is returned."""
    world.timeout = plan.settings.stall_timeout or math.inf
    mpi_error = load_mpi().Exception if world.size > 1 else ()
    with threadpool_limits(1), np.errstate(all="ignore"), ExitStack() as held:
        try:
            world.introduce()
            service = world.together(lambda: Service(plan, world, held))
        except mpi_error as raised:
            return Ending(False, RunError(f"a rank was lost in set-up ({raised})"), False)
        parent_link.tell(place=f"rank {world.rank}", survivable=survives_deaths())
        gc.freeze()
        error: Exception | None = None
        try:
            service.announce()
            service.run()
        except (InputError, RunError) as raised:
            error = raised
        except OSError as raised:
            error = RunError(f"rank {world.rank} cannot go on: {raised}")
        return service.end(error)


class Service:
    def __init__(self, plan: Plan, world: World, held: ExitStack) -> None:
        stated = plan.settings.network
        self.plan = plan = world.from_root(lambda: plan.checked(world.size, stated_learners(stated)))
        self.world, self.settings, learners = world, plan.settings, plan.settings.learners or 1
        network = make_network(plan.settings.network, learners)
        if network.directed or network.changing:
            raise InputError("a service needs one undirected graph")
        self._facts = {"ranks": world.size, "spectral_gap": network.gap}
        by_host(world, lambda: warm_up(plan.settings))
        self.sites = [Site(plan, learner, held) for learner in world.hosted(learners)]
        world.barrier()  # nothing has been refused, so the folder may change
        self.gossip = Survivors(world, network.graph(), {site.learner: site.model for site in self.sites})
        self._posted = {site: (time.monotonic(), site.score.predictions) for site in self.sites}
        self._saved: object = None
        self._told: object = None
        self._told_at = self._changed_at = 0.0
        self._save()
        self._post("running")
        if world.rank == 0:
            record_start(plan.folder, plan.settings, learners)
            network.save(plan.folder / NETWORK_FILE)

    def announce(self) -> None:
        known, ranks = any(site.model.learned for site in self.sites), self.world.size
        self.gossip.meet()
        if self.gossip.leads:
            self._publish(True)
            lines = [f"serving {self.settings.learners} learner(s) on {ranks} rank(s), in {self.plan.out}"]
            lines[0] += ", from its checkpoint" if known else ""
            lines += [NO_SURVIVORS] if ranks > 1 and not survives_deaths() else []
            print(*lines, sep="\n", file=sys.stderr, flush=True)

    def run(self) -> None:
        """Until a signal, or until no rank has any more input."""
        gossip, every, now = self.gossip, self.settings.checkpoint_every or math.inf, time.monotonic()
        save_at, tell_at, active, alone_since = now + every, now + _STATUS_SECONDS, now, math.inf
        while not signals.received:
            busy = False
            for site in self.sites:
                if site.source.lines and not site.sink.unwritten:
                    learned, busy = site.model.learned, True
                    site.work()
                    if site.model.learned != learned:
                        gossip.news.add(site.learner)
            now = time.monotonic()
            if now >= gossip.due:
                gossip.round()
            if now >= save_at:
                self._save()
                save_at = time.monotonic() + every
            if now >= tell_at:
                self._tell()
                tell_at = now + max(_STATUS_SECONDS, 20 * (time.monotonic() - now))
            active = now if busy else active
            if not busy and all(site.finished for site in self.sites):
                if not gossip.post.finished:
                    self._save()
                    gossip.post.finished = True
                states = set(map(gossip.post.state, gossip.post.peers))
                alone_since = math.inf if "working" in states else min(alone_since, now)
                wait = (self.settings.stall_timeout or math.inf) if "silent" in states else 0.0
                if now - alone_since >= wait + (0.0 if gossip.quiet else gossip.post.patience / 3):
                    return
            poll = min(max((now - active) / 10, _POLL_SECONDS[0]), _POLL_SECONDS[1])
            self._read(0.0 if busy else min(max(gossip.due - now, 0.0), _LONGEST_WAIT), poll)

    def end(self, error: Exception | None) -> Ending:
        gossip, stopped = self.gossip, not all(site.finished for site in self.sites)
        try:
            for site in self.sites if error is None else ():
                while site.source.lines and not site.source.is_file:  # a pipe will not give these again
                    site.work()
                site.sink.flush()
            self._save()
        except (InputError, RunError, OSError) as raised:
            error = error or RunError(f"rank {self.world.rank} could not save its checkpoint: {raised}")
        try:
            self._post("failed" if error else "stopped" if stopped else "finished")
            clean = gossip.close()
            self._publish(True, gossip.post.patience)
        except OSError as raised:
            error, clean = error or RunError(f"cannot write in {self.plan.out}: {raised}"), gossip.close()
        lost = gossip.lost(early=not (signals.received or error))
        if lost and error is None:
            error = RunError(
                f"the service lost rank {', '.join(map(str, lost))}. The same command starts all again"
            )
        return Ending(stopped or bool(signals.received and gossip.lost(early=True)), error, clean)

    def _read(self, timeout: float, poll: float) -> None:
        """Get more lines for the sites that have none, waiting that long if none has any."""
        pipes, waiter = {}, select.poll()
        for site in self.sites:
            source = site.source
            if site.sink.unwritten:
                site.sink.flush()
            if site.sink.unwritten:
                timeout = min(timeout, poll)
            elif source.lines or (source.is_file and not source.ended and (source.fill() or source.ended)):
                timeout = 0.0
            elif source.is_file and not source.ended:
                timeout = min(timeout, poll)
            elif not source.ended:
                pipes[source.fd] = source
                waiter.register(source.fd, select.POLLIN)
        if pipes:
            for descriptor, _ in waiter.poll(1000 * timeout):
                pipes[descriptor].fill()
        elif timeout:
            time.sleep(timeout)

    def _progress(self) -> object:
        return [(site.source.number, site.source.ended) for site in self.sites], self.gossip.rounds

    def _save(self) -> None:
        if self._progress() != self._saved:
            for site in self.sites:
                site.save()
            self._saved = self._progress()

    def _tell(self) -> None:
        """Keep the status fresh. An idle service writes little."""
        progress, now = (self._progress(), self.gossip.dropped), time.monotonic()
        if progress != self._told:
            self._told, self._changed_at = progress, now
        lately = now < self._changed_at + 3 * _STATUS_SECONDS  # the others' bulletins come a little later
        if lately or now > self._told_at + _IDLE_STATUS_SECONDS:
            self._told_at = now
            self._post("running")
            if self.gossip.leads:
                self._publish(lately or self.world.size > 1)

    def _post(self, state: str) -> None:
        gossip, now = self.gossip, time.monotonic()
        for site in self.sites:
            (then, count), share = self._posted[site], len(self.sites)
            self._posted[site] = now, site.score.predictions
            facts = {
                "rank": self.world.rank,
                "status": state,
                "rate": (site.score.predictions - count) / (now - then),
            }
            traffic = {"messages": gossip.messages // share, "bytes_sent": gossip.bytes // share}
            links = {"neighbours": gossip.neighbours(site.learner), "exchanges": gossip.rounds}
            status.post_bulletin(site, **facts, **links, **traffic)

    def _publish(self, models: bool, patience: float = 0.0) -> None:
        learners, dropped = self.settings.learners or 1, self.gossip.dropped
        gone = {k: why for rank, why in dropped.items() for k in self.world.hosted(learners, rank)}
        try:
            status.publish(self.plan, gone, self._facts, models, patience)
        except (msgspec.DecodeError, InputError) as error:
            print(f"the status and model in {self.plan.out} were not renewed: {error}", file=sys.stderr)
