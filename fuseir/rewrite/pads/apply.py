"""Turns a plan into an edit, and says why the pads that stay do so."""

from fuseir.ir import Fusion, Op, Tensor
from fuseir.rewrite.pads.moves import Move, Request
from fuseir.rewrite.pads.plan import Plan
from fuseir.rewrite.rule import Candidate, Step


class _Assembly:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.context = plan, plan.context
        self.steps: list[Step] = []
        self._made: dict[Request, Tensor] = {}

    def padded(self, wanted: Request, line: int | None) -> Tensor:
        pending = [wanted := self.plan.resolved(wanted)]
        while pending:
            request = pending[-1]
            move = self.plan.moves.get(request)
            needs = list(map(self.plan.resolved, move.needs)) if move else []
            if request in self._made:
                pending.pop()
            elif move is None:
                self._made[request] = self.context.pad(request, line)
            elif waiting := [need for need in needs if need not in self._made]:
                pending += reversed(waiting)
            else:
                self._record(move, self.context.made_by[request.x.name])
                parts = [self._made[need] for need in needs]
                self._made[request] = move.build(parts) if move.build else parts[0]
        return self._made[wanted]

    def _record(self, move: Move, op: Op) -> None:
        self.steps.append(Step(move.rule, move.message, op.line))

    def replace_pad(self, op: Op, request: Request) -> None:
        """Build what a pad has become. The last op is never shared, since it takes over the pad's name."""
        request = self.plan.resolved(request)
        while move := self.plan.moves.get(request):
            if move.build is not None:
                parts = [self.padded(need, op.line) for need in move.needs]
                self._record(move, self.context.made_by[request.x.name])
                move.build(parts)
                break
            self._record(move, self.context.made_by[request.x.name])
            request = self.plan.resolved(move.needs[0])
        else:
            self.context.pad(request, op.line)
        self.context.editor.replace(op)

    def replace_cat(self, op: Op, move: Move) -> None:
        parts = [self._part(x, need) for x, need in zip(op.args["xs"], move.needs, strict=True)]
        assert move.build is not None
        move.build(parts)
        self._record(move, op)
        self.context.editor.replace(op)

    def _part(self, x: Tensor, need: Request) -> Tensor:
        """One padded operand of a cat. A pad that stays where it is, with the fill that it has, keeps its name."""
        pad = self.context.made_by[x.name]
        if not self.plan.moved(need) and need.want.accepts([self.context.known(pad.args["fill"])]):
            return x
        return self.padded(need, pad.line)


def stops(fusion: Fusion, plan: Plan) -> tuple[Step, ...]:
    """Why each pad is where it is."""
    asked = dict(plan.pads)
    for op in fusion.ops:
        if op.out.name in plan.cats:
            asked |= {x.name: need for x, need in zip(op.args["xs"], plan.cats[op.out.name].needs, strict=True)}
    steps = []
    for op in fusion.ops:
        if op.kind == "pad" and op.out.name in asked:
            request, x = asked[op.out.name], op.args["x"]
            if x.name not in plan.context.made_by:
                steps.append(Step("pad-hoist", f"{op.summary} is on the input {x.name}", op.line, fired=False))
            else:
                why = request if isinstance(request, str) else plan.stop(request)
                message, is_caution = f"{op.summary} stops at {x.name}: {why}", why == plan.barred.get(x.name, "")
                steps.append(Step("held-back" if is_caution else "pad-hoist", message, op.line, False, is_caution))
    return tuple(steps)


def candidate_of(plan: Plan, site: str = "") -> Candidate:
    assembly, editor = _Assembly(plan), plan.context.editor
    for op in editor.fusion.ops:
        request, cat = plan.pads.get(op.out.name), plan.cats.get(op.out.name)
        if isinstance(request, Request) and plan.moved(request):
            assembly.replace_pad(op, request)
        elif cat and any(map(plan.moved, (*cat.needs, *(plan.pads.get(x.name) for x in op.tensors)))):
            assembly.replace_cat(op, cat)
    plan.context.forget_axes()
    return Candidate(editor, assembly.steps, site)
