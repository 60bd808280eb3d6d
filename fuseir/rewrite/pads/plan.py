"""Decides how far each pad moves, in one sweep from the outputs to the inputs."""

from collections import defaultdict
from collections.abc import Mapping

from fuseir.ir import Const, Fusion, Op
from fuseir.rewrite.pads import fills, pass_axes, pass_pointwise
from fuseir.rewrite.pads.cat_to_add import cat_to_add, pass_cat
from fuseir.rewrite.pads.merge_pads import merge_pads
from fuseir.rewrite.pads.moves import Context, Move, Request, Stop

MOST_REPLAYS = 4
"""An op is replayed once for each different padding of it. The limit keeps the fusion's growth linear."""


class Plan:
    """How far each pad moves. An op that another user keeps is not replayed, so nothing is computed twice.

    With `only`, the pad or the cat that makes that tensor moves, and takes with it those that it meets.
    `barred` has the tensors whose ops no pad may pass, each with the reason.
    """

    def __init__(
        self, fusion: Fusion, context: Context, only: str | None = None, barred: Mapping[str, Stop] = {}
    ) -> None:
        self.context, self.barred, self._only = context, barred, only
        self.moves: dict[Request, Move] = {}
        self.stops: dict[Request, Stop] = {}
        self.same_as: dict[Request, Request] = {}
        """A request that accepts either zero is served by one for a particular zero."""
        self.pads: dict[str, Request | Stop] = {}
        """For each pad of the fusion, what it asks for."""
        self.cats: dict[str, Move] = {}
        self._requests: defaultdict[str, dict[Request, None]] = defaultdict(dict)
        self._kept = {output.value.name: f"{output.value.name} is an output too" for output in fusion.outputs}
        self._tied: dict[str, Stop] = {}
        self._find_reach(fusion)
        for op in reversed(fusion.ops):
            self._visit(op)

    def _find_reach(self, fusion: Fusion) -> None:
        before_pad: set[str] = set()
        for op in reversed(fusion.ops):
            if op.kind == "pad" or (op.outputs and op.out.name in before_pad):
                before_pad.update(tensor.name for tensor in op.tensors)
        reach = self.context.reach
        for op in fusion.ops:
            if not op.tensors or op.out.name not in before_pad:
                continue
            if pass_pointwise.applies(op):
                problem = pass_pointwise.problem_of(op, pass_pointwise.distinct_tensors(op), self.context)
                reach[op.out.name] = fills.reach(problem)
            elif pass_axes.applies(op) and op.args["x"].name in reach:
                reach[op.out.name] = reach[op.args["x"].name]

    def _visit(self, op: Op) -> None:
        name = op.out.name
        self._move(op, self._distinct(self._requests.pop(name, {})))
        if not any(value.name in self._kept for value in op.outputs):
            return
        if self._only not in (None, name):
            self._keep_operands(op)
        elif op.kind == "cat":
            self._visit_cat(op)
        elif op.kind == "pad":
            self._visit_pad(op)
        else:
            self._keep_operands(op)

    def _keep_operands(self, op: Op) -> None:
        for tensor in op.tensors:
            self._kept.setdefault(tensor.name, f"{op.summary} uses {tensor.name} too")

    def _ask(self, request: Request) -> None:
        self._requests[request.x.name][request] = None

    def _visit_cat(self, op: Op) -> None:
        move = cat_to_add(op, self.context)
        if isinstance(move, str):
            self._tied |= {tensor.name: move for tensor in op.tensors}
            self._keep_operands(op)
            return
        self.cats[op.out.name] = move
        for need in move.needs:
            self._ask(need)

    def _visit_pad(self, op: Op) -> None:
        name = op.out.name
        if name in self._tied or op.assumed:
            self.pads[name] = self._tied.get(name) or f"its fill is not known; give it with --fill {name}=VALUE"
            self._keep_operands(op)
        else:
            self.pads[name] = request = Request(op.args["x"], self.context.margins(op), self.context.want(op))
            self._ask(request)

    def _distinct(self, requests: dict[Request, None]) -> list[Request]:
        firm = {
            request.margins: request
            for request in requests
            if isinstance(request.want.fill, Const) and request.want.fill.value == 0 and not request.want.either_zero
        }
        for request in requests:
            if request.want.either_zero and request.margins in firm:
                self.same_as[request] = firm[request.margins]
        return [request for request in requests if request not in self.same_as]

    def _move(self, op: Op, requests: list[Request]) -> None:
        if not requests:
            return
        name = op.out.name
        blocked = self._blocked(op, requests)
        outcomes = [blocked or self._apply(op, request) for request in requests]
        stop = next((outcome for outcome in outcomes if isinstance(outcome, str)), None)
        for request, outcome in zip(requests, outcomes, strict=True):
            if isinstance(outcome, str):
                self.stops[request] = outcome
            elif op.kind != "pad" and (name in self._kept or stop):
                self.stops[request] = self._kept.get(name, f"another pad needs {name}, and {stop}")
            else:
                self.moves[request] = outcome
                for need in outcome.needs:
                    self._ask(need)
        if stop:
            self._kept.setdefault(name, stop)

    def _blocked(self, op: Op, requests: list[Request]) -> Stop | None:
        if op.assumed:
            return f"the {op.assumed[0]} of {op.summary} is not known"
        if len(requests) > MOST_REPLAYS:
            return f"{op.out.name} is padded in {len(requests)} ways, and each would need a copy of its op"
        return self.barred.get(op.out.name)

    def _apply(self, op: Op, request: Request) -> Move | Stop:
        if op.kind == "pad":
            outcome = merge_pads(op, request, self.context)
        elif op.kind == "cat":
            outcome = pass_cat(op, request, self.context)
        elif pass_axes.applies(op):
            outcome = pass_axes.pass_axes(op, request, self.context)
        elif pass_pointwise.applies(op):
            outcome = pass_pointwise.pass_pointwise(op, request, self.context)
        else:
            return f"a pad cannot pass {op.summary}"
        for need in () if isinstance(outcome, str) else outcome.needs:
            if need.x.name in self.context.updated:
                return f"{need.x.name} is updated in place, and a pad of it would read what other threads write"
        return outcome

    def resolved(self, request: Request) -> Request:
        return self.same_as.get(request, request)

    def moved(self, request: Request | Stop | None) -> bool:
        return isinstance(request, Request) and self.resolved(request) in self.moves

    def stop(self, request: Request) -> Stop | None:
        """Why a request cannot move further, or None if it has reached an input."""
        found = self.stops.get(self.resolved(request))
        if found is None and request.x.name in self.context.made_by:
            return f"a pad cannot pass {self.context.made_by[request.x.name].summary}"
        return found
